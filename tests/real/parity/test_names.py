"""Each name that verifiers exports works through the alias, or is refused by name with advice."""

import importlib
import inspect
import json
import re
from pathlib import Path

import pytest

import vftui
from tests.endpoint import Reply, ToolUse
from tests.real.installs import virtualenv
from tests.real.needs import run
from tests.real.parity.comparison import local
from tests.support import VFTUI
from vftui.compat import names
from vftui.compat.members import REFUSED
from vftui.compat.refusals import advice_for
from vftui.plugins.registry import alias_verifiers


def survey_of(venv):
    return json.loads(run(venv / "bin" / "python", "-P", Path(__file__).with_name("survey.py")))


@pytest.fixture(scope="module")
def surveys(verifiers_04):
    return {"0.2": survey_of(virtualenv("verifiers")), "0.4": survey_of(verifiers_04)}


@pytest.fixture
def vf():
    alias_verifiers()
    yield importlib.import_module("verifiers.v1")
    alias_verifiers(active=False)


def refusals(exports):
    """What `from module import name` says, for each that fails."""
    for module, listed in exports.items():
        for name in listed:
            try:
                exec(f"from {module} import {name}", {})
            except ImportError as error:
                yield f"{module}.{name}", str(error)


def advice_in(path, message):
    refused, _, advice = message.partition(" is not supported by vftui. ")
    assert f"{path}.".startswith(f"{refused}."), message
    return advice if advice == advice_for(*refused.rsplit(".", 1)) else None


@pytest.mark.parametrize("version", ["0.2", "0.4"])
def test_each_name_is_there_or_is_refused_with_advice_of_its_own(surveys, vf, version):
    exports = surveys[version]["exports"]
    assert len(exports["verifiers.v1"]) > 100
    assert [path for path, message in refusals(exports) if not advice_in(path, message)] == []


def test_advice_names_only_what_is_there(surveys, vf):
    said = {advice_in(*refusal) or "" for each in surveys.values() for refusal in refusals(each["exports"])}
    text = " ".join([*said, *(advice for table in REFUSED.values() for advice in table.values())])
    commands = run(VFTUI, "--help")
    assert [name for name in re.findall(r"`vftui (\w+)", text) if f"\n  {name} " not in commands] == []
    assert [name for name in re.findall(r"\bvftui\.(\w+)", text) if name not in vftui.__all__] == []
    owners = {"trace": vf.Trace, "runtime": vf.Runtime, "ctx": vf.ModelContext, "agent": vf.Agent}
    for owner, member in re.findall(r"(?<![\w.])([A-Z]\w+|trace|runtime|ctx|agent)\.(\w+)", text):
        assert has(owners.get(owner) or getattr(vf, owner), member), f"{owner}.{member}"
    for name in re.findall(r"\b(?:Use|Subclass|subclass|with) ([a-z]+_\w+|[A-Z]\w+)\b(?!\.\w)", text):
        assert name in names.exported(names.ROOT), name


def has(cls, name):
    """As an attribute of the class, a field, or what `__init__` sets."""
    if hasattr(cls, name) or name in getattr(cls, "model_fields", ()):
        return True
    codes = (getattr(vars(base).get("__init__"), "__code__", None) for base in cls.__mro__)
    annotated = (inspect.get_annotations(base) for base in cls.__mro__)
    return any(name in each for each in (*annotated, *(code.co_names for code in codes if code)))


def is_refused(cls, name):
    return any(name in listed.split() for base in cls.__mro__ for listed in REFUSED.get(base, ()))


def lacking(function, wanted):
    """The parameters that could not be given by name, or in their place."""
    parameters = inspect.signature(function).parameters
    own = [name for name in parameters if name not in ("self", "cls")]
    return [
        name
        for place, name in enumerate(wanted or ())
        if name not in own[place : place + 1]
        and not (name in own and parameters[name].kind is inspect.Parameter.KEYWORD_ONLY)
    ]


def test_each_member_of_a_class_is_there_or_is_refused(surveys, vf):
    gaps = []
    for class_name, members in surveys["0.4"]["classes"].items():
        if not isinstance(cls := getattr(vf, class_name, None), type) or class_name == "DecisionJudgeConfig":
            continue  # The first is refused on import, and the second when it is made.
        takes_any_key = getattr(cls, "model_config", {}).get("extra") == "allow"
        for name, parameters in members.items():
            if is_refused(cls, name):
                assert name not in getattr(cls, "model_fields", ())
            elif not (has(cls, name) or (takes_any_key and parameters is None)):
                gaps.append(f"{class_name}.{name}")
            elif parameters:
                gaps += [f"{class_name}.{name}({each})" for each in lacking(getattr(cls, name), parameters)]
    assert gaps == []


def test_each_function_takes_the_same_parameters(surveys, vf):
    functions = {name: wanted for name, wanted in surveys["0.4"]["functions"].items() if hasattr(vf, name)}
    gaps = {(name, each) for name, wanted in functions.items() for each in lacking(getattr(vf, name), wanted)}
    # A decorator is given its function by position.
    assert gaps == {(name, "func") for name in ("intercept", "metric", "reward", "stop", "tool")}


def test_an_override_that_verifiers_calls_is_called_or_is_refused(surveys, both, project):
    kinds = ("Env", "Harness", "Judge", "Task", "Taskset", "Toolset")
    both.shared_variables["HOOKS"] = json.dumps(
        {kind: list(surveys["0.4"]["classes"][kind]) for kind in kinds}
    )

    def script(call):
        return Reply(tool_calls=[ToolUse("bell_ring")]) if call.tools and not call.turn else "Rung."

    def config(client):
        taskset = {"id": "every-hook", "task": {"judges": [{"id": "every-hook", "model": "judge", **client}]}}
        return {"env": {"taskset": taskset, "agent": local("every-hook")}}

    both.variables = both.variables | {"HOOKS_LOG": str(project.path / "theirs.log")}
    both.shared_variables["HOOKS_LOG"] = str(project.path / "ours.log")
    both(lambda: script, config)
    theirs, ours = (
        set((project.path / name).read_text().splitlines()) for name in ("theirs.log", "ours.log")
    )
    assert {"called Task.score", "called Toolset.register", "called Judge.parse"} <= theirs
    assert sorted(line for line in theirs - ours if line.replace("called", "refused") not in ours) == []
