"""Reads a TOML file. It checks no key, so it is quick to import."""

from dataclasses import dataclass, field
from pathlib import Path

import tomli

from vftui.config.reading.aliases import normalise
from vftui.config.reading.errors import explain_syntax, where_in
from vftui.core.errors import InputError
from vftui.core.text import Json

MAX_CONFIG_BYTES = 4 << 20


@dataclass(frozen=True)
class ConfigFile:
    """A config as it was read, with its aliases rewritten. Flags alone have an empty one."""

    path: Path | None = None
    text: str = ""
    table: Json = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | None) -> "ConfigFile":
        if path is None:
            return cls()
        text, table = read_toml(path)
        try:
            return cls(path, text, normalise(table))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def folder(self) -> Path:
        """Where its relative paths start."""
        return self.path.absolute().parent if self.path else Path.cwd()

    def where(self, key: str) -> str:
        """The file and line of a dotted key, to begin an error message with."""
        return where_in(self.path, self.text, key.split("."))


def read_toml(path: Path) -> tuple[str, Json]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, too large for a config.")
        text = data.decode("utf-8-sig")
        return text, tomli.loads(text)
    except FileNotFoundError:
        raise InputError(f"there is no config file {path}.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise InputError(explain_syntax(error, path)) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a config.") from None
