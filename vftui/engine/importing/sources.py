"""Finds the reader for a path."""

from pathlib import Path

from vftui.core.errors import InputError
from vftui.engine.importing.harbor_jobs.source import HarborJob
from vftui.engine.importing.inspect_logs.source import InspectLog
from vftui.engine.importing.records import Source
from vftui.engine.importing.verifiers_traces.source import VerifiersTraces

READERS: tuple[type[Source], ...] = (VerifiersTraces, HarborJob, InspectLog)


def source_at(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    for reader in READERS:
        if source := reader.at(path):
            return source
    raise InputError(
        f"{path} holds no results that vftui can import. Give an Inspect log (.eval or .json), "
        "a verifiers traces.jsonl or its folder, or a Harbor job's folder."
    )
