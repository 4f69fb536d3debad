"""Finds log files, and reads the header and the samples of one, within limits on their size."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vftui.core.errors import InputError
from vftui.core.text import Json, one_line
from vftui.engine.importing.inspect_logs.shapes import Header, Sample
from vftui.engine.importing.parsing import checked, parsed

if TYPE_CHECKING:
    from vftui.engine.importing.inspect_logs.archive import Archive

MOST_JSON_BYTES = 1 << 30

_NEWEST_VERSION = 2
_NAMED_AS_A_LOG = re.compile(r".*\.eval|\d{4}-\d\d-\d\dT\d\d[:-]\d\d[:-]\d\d.*\.json")
_ZIP_START = b"PK\x03\x04"


def is_a_log(path: Path) -> bool:
    """Whether a file is meant as a log, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    text = start.decode(json.detect_encoding(start), errors="ignore")
    has_spec = path.suffix != ".jsonl" and bool(re.search(r'"eval"\s*:\s*\{', text))
    return (
        path.suffix == ".eval" or has_spec or (start.startswith(_ZIP_START) and "_journal/start.json" in text)
    )


def logs_in(folder: Path) -> Iterator[Path]:
    """The logs at any depth of a folder. A `.json` file counts only if it is named as Inspect names its own."""
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if _NAMED_AS_A_LOG.fullmatch(path.name) and not is_hidden and is_a_log(path):
            yield path


class LogFile:
    """A `.eval` file, which is read a sample at a time, or a `.json` file, which is read whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            is_zip = file.read(len(_ZIP_START)) == _ZIP_START
        self._archive: Archive | None = None
        if is_zip:
            from vftui.engine.importing.inspect_logs import archive  # Only a zip needs Zstandard loaded.

            self._archive = archive.Archive(path)
            whole = parsed(self._archive.header(), f"the header of {path}")
        elif path.suffix == ".eval":
            raise InputError(f"{path} is damaged: a .eval log is a zip file, and this is none.")
        else:
            whole = self._whole()
        self.raw = {key: each for key, each in whole.items() if key not in ("samples", "reductions")}
        """The header as it is written."""
        if isinstance(version := self.raw.get("version"), int) and version > _NEWEST_VERSION:
            raise InputError(
                f"{path} is in version {version} of Inspect's format, and vftui reads up to {_NEWEST_VERSION}."
            )
        self.header = checked(Header, self.raw, str(path))

    def samples(self) -> Iterator[tuple[str, Sample]]:
        """Each sample, after its place in the file."""
        for place, data in self._archive.samples() if self._archive else self._from_json():
            where = f"{self.path}, {one_line(place)}"
            yield where, checked(Sample, parsed(data, where) if self._archive else data, where)

    def _from_json(self) -> Iterator[tuple[str, Any]]:
        if not isinstance(samples := self._whole().get("samples") or [], list):
            raise InputError(f"{self.path} is not as Inspect writes it ('samples' is no list).")
        return ((f"sample {number}", each) for number, each in enumerate(samples, 1))

    def _whole(self) -> Json:
        if self.path.stat().st_size > MOST_JSON_BYTES:
            raise InputError(
                f"{self.path} is over {MOST_JSON_BYTES >> 30} GB, the limit for a .json log. "
                "Convert it with `inspect log convert --to eval`."
            )
        return parsed(self.path.read_bytes(), str(self.path))
