"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "vftui"
PAGE = (ROOT / "docs/architecture.md").read_text()


def strings():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield path.relative_to(SOURCE), node.value


def test_all_sql_is_in_the_store():
    sql = re.compile(r"\b(SELECT .* FROM|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA \w)", re.S)
    assert {path.parts[0] for path, text in strings() if sql.search(text)} == {"store"}


def test_only_the_registry_of_plugins_and_the_launcher_name_a_higher_package():
    layers = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`[\w`, ]+`) \|", PAGE, re.M)))
    upward = {
        str(path)
        for path, text in strings()
        if (named := re.fullmatch(r"vftui\.(\w+)[\w.:]*", text))
        and {named[1], path.parts[0]} <= set(layers)
        and layers.index(named[1]) > layers.index(path.parts[0])
    }
    upward.remove("tasks/checks.py")  # It compares a function's module with such a name, and imports nothing.
    assert upward == {"plugins/registry.py", "plugins/benchmarks.py", "control/launch.py"}


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|\.sql|/))`", PAGE)
    assert len(named) > 40
    assert [name for name in named if not ((SOURCE / name).exists() or (ROOT / name).exists())] == []
