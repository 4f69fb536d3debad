"""Finds the reader for a path."""

from pathlib import Path

from vftui.core.errors import InputError
from vftui.engine.importing.harbor_jobs.source import HarborJob
from vftui.engine.importing.inspect_logs.source import InspectLog
from vftui.engine.importing.records import Source
from vftui.engine.importing.verifiers_traces.source import VerifiersTraces
from vftui.store.run_folders.folder import DATABASE

READERS: tuple[type[Source], ...] = (VerifiersTraces, HarborJob, InspectLog)


def source_at(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    for reader in READERS:
        if source := reader.at(path):
            return source
    if (path / DATABASE).exists() or path.name == DATABASE:
        raise InputError(f"{path} is a run of vftui, which needs no import. Open it with `vftui browse`.")
    raise InputError(
        f"{path} holds no results that vftui can import. Give an Inspect log (.eval or .json), "
        "a verifiers traces.jsonl or its folder, or a Harbor job's folder."
    )
