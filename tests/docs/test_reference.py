"""The manual agrees with the code."""

import re
import shlex
from typing import get_args

import pytest
import tomli
from pydantic import BaseModel

import vftui as vf
from tests.docs.pages import PAGES, blocks, every_block
from tests.support import ROOT
from vftui import _api
from vftui.cli.main import build_app
from vftui.config.evals.grid import expand
from vftui.config.reading.aliases import normalise
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import merge
from vftui.config.run import RunConfig
from vftui.plugins import registry
from vftui.plugins.loading import type_argument
from vftui.tasks.judges.rubric import read_criteria

V0_KEYS = ("id", "args")
MANUAL = "\n".join(page.read_text() for page in PAGES)


def named_in(text):
    """Every word inside backticks or a code block."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))))


def test_the_configuration_page_has_each_key_and_only_real_ones_with_their_defaults():
    page = (ROOT / "docs/reference/configuration.md").read_text()
    tables = {
        name for name, field in RunConfig.model_fields.items() if hasattr(field.annotation, "model_fields")
    }
    assert set(RunConfig.model_fields) <= named_in(page)
    checked = 0
    for section in page.split("\n## ")[1:]:
        model = RunConfig
        for name in (
            re.findall(r"\w+", heading) if (heading := section.partition("\n")[0]).startswith("`[") else ()
        ):
            annotation = model.model_fields[name].annotation
            model = (get_args(annotation) or [annotation])[0]
        if model is not RunConfig:
            assert set(model.model_fields) <= named_in(section), heading
        elif heading != "Top level":
            continue
        for key, cells in re.findall(r"^\| `(\w+)` \|(.*)", section, re.MULTILINE):
            default = model.model_fields[key].default
            if key not in tables and type(default) in (int, float) and "| Default |" in section:
                assert float(cells.split("|")[model is RunConfig]) == default, key
                checked += 1
    assert checked >= 10


KINDS = (
    (registry.TASKSET, vf.TasksetConfig),
    (registry.HARNESS, vf.HarnessConfig),
    (registry.RUNTIME, vf.RuntimeConfig),
    (registry.JUDGE, vf.JudgeConfig),
)


def test_every_key_of_a_built_in_plugin_and_every_public_name_is_in_the_manual():
    named = named_in(MANUAL)
    models: list[type[BaseModel]] = [
        type_argument(registry.resolve(kind, name), base) for kind, base in KINDS for name in kind.built_in
    ]
    assert {f"{m.__name__}.{key}" for m in models for key in m.model_fields if key not in named} == set()
    assert set(vf.__all__) - named == set()
    assert sorted(_api.__all__) == vf.__all__


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        found = page.parent / path if path else page
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )
    assert page.name == "README.md" or str(page.relative_to(ROOT)) in PAGES[0].read_text()


@pytest.mark.parametrize(("page", "number"), every_block("toml"))
def test_each_toml_example_loads(project, monkeypatch, page, number):
    text = blocks(page, "toml")[number]
    table = tomli.loads(text)
    monkeypatch.chdir(project.path)
    if "criteria" in table:
        assert read_criteria(project.write("rubric.toml", text), {})
    elif "phases" in table:
        project.write("../home/.config/vftui/themes/mine.toml", text)
        listed = project.vftui("themes", "mine")
        assert tomli.loads(listed.stdout)["phases"]["boot"] == table["phases"]["boot"], listed.stderr
    else:
        taskset = {"id": "dataset", "path": "rows.csv"}
        if page == "write-a-taskset.md":
            project.write("sorting.py", blocks(page, "python")[0])
        if page == "other-frameworks.md":
            taskset = {"id": "legacy", "env_id": "gsm8k", "venv": "v0"}
        base = {} if "id" in table.get("taskset", {}) or "tasksets" in table else {"taskset": taskset}
        assert expand([(ConfigFile(table=normalise(merge({"model": "m", **base}, table))), {})])


def test_each_command_in_the_manual_parses():
    from typer.main import get_command

    commands = get_command(build_app()).commands
    lines = [line for page, number in every_block("sh") for line in blocks(page, "sh")[number].splitlines()]
    used = [
        words[1:]
        for line in lines
        if (words := shlex.split(line.rstrip("\\"), comments=True))[:1] == ["vftui"]
    ]
    assert len(used) > 15
    for name, *words in filter(None, used):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        for flag in (word for word in words if re.match(r"--?[a-z]", word)):
            key = flag.lstrip("-").partition(".")[0].partition("=")[0].replace("-", "_")
            assert flag in options or key in {*RunConfig.model_fields, *V0_KEYS}, f"vftui {name} {flag}"
    assert {f"vftui {name}" for name in commands if f"vftui {name}" not in MANUAL} == set()


def test_every_sample_config_is_run_by_some_test():
    tests = "".join(
        path.read_text() for path in (ROOT / "tests").rglob("*.py") if "sample" in path.read_text().lower()
    )
    names = [path.stem for path in (ROOT / "sample_configs").glob("*.toml")]
    assert [name for name in names if not re.search(rf"[\"/]{name}(\.toml)?\"", tests)] == []
