"""Reads and checks theme files, and remembers which theme the user chose."""

import contextlib
import re
from difflib import get_close_matches
from pathlib import Path

from vftui.config.reading.file import read_toml
from vftui.core.errors import InputError
from vftui.core.files import config_folder, state_folder
from vftui.core.text import Json, one_line

_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")


def themes_folder() -> Path:
    return config_folder() / "themes"


def built_in_tables() -> dict[str, Json]:
    package = Path(__file__).parents[1]
    # A wheel holds the folder inside the package; a checkout has it beside.
    folder = package / "themes" if (package / "themes").is_dir() else package.parent / "themes"
    return {path.stem: read_toml(path)[1] for path in sorted(folder.glob("*.toml"))}


def all_tables() -> tuple[dict[str, Json], list[str]]:
    """Return every theme by name, and the problem with each file that was skipped."""
    built_in = built_in_tables()
    tables, problems = dict(built_in), []
    for path in sorted(themes_folder().glob("[!.]*.toml")):
        try:
            tables[path.stem] = _completed(path, built_in)
        except InputError as error:
            problems.append(str(error))
    return tables, problems


def chosen_theme() -> str | None:
    try:
        return (state_folder() / "theme").read_text("utf-8", "surrogateescape")
    except OSError:
        return None


def remember_theme(name: str) -> bool:
    """Save the chosen theme's name, and return whether that worked."""
    with contextlib.suppress(OSError):
        state_folder().mkdir(parents=True, exist_ok=True)
        (state_folder() / "theme").write_text(name, "utf-8", "surrogateescape")
        return True
    return False


def _completed(path: Path, built_in: dict[str, Json]) -> Json:
    """Read and check a theme file, filling in what it omits from the built-in dark or light theme."""
    table = read_toml(path)[1]
    dark = table.get("dark", True)
    if not isinstance(dark, bool):
        raise InputError(f"{path}: dark should be true or false, without quotes.")
    base = built_in["dark" if dark else "light"]
    _check_keys(path, table, base, "")
    theme: Json = {"dark": dark}
    for section in ("colors", "phases"):
        given = table.get(section, {})
        if not isinstance(given, dict):
            raise InputError(f"{path}: {section} should be a table: [{section}].")
        _check_keys(path, given, base[section], f"{section}.")
        for key, value in given.items():
            if not (isinstance(value, str) and _COLOUR.fullmatch(value)):
                raise InputError(
                    f'{path}: {section}.{key} should be a colour such as "{base[section][key]}", '
                    f"not {one_line(repr(value), 40)}."
                )
        theme[section] = base[section] | {key: value.lower() for key, value in given.items()}
    return theme


def _check_keys(path: Path, given: Json, known: Json, prefix: str) -> None:
    for key in given:
        if key not in known:
            near = get_close_matches(key.lower(), known, n=1)
            fix = f"Did you mean {prefix}{near[0]}?" if near else f"The keys are {', '.join(known)}."
            raise InputError(f"{path}: unknown key {prefix}{one_line(key, 40)}. {fix}")
