"""Telling the generation of verifiers that a taskset is written for, and what the config plugs into a task."""

import itertools
import sys
import textwrap
from contextlib import ExitStack

import pytest
import tomli_w

import vftui as vf
from tests.endpoint import Reply, ToolUse
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.load import load_config
from vftui.core.generation import generation_of
from vftui.engine.executors.shipping import worker_spec
from vftui.engine.plan.plan import plan_evals
from vftui.plugins.registry import alias_verifiers

TASKS = """
{imports}

class Greet(vf.Task):
    {body}

    @vf.reward
    def greeted(self, trace):
        return 1

class Greetings(vf.Taskset[Greet]):
    def load(self):
        return [Greet(vf.TaskData(idx=7, id=word, prompt=word){config}) for word in ("Hi", "Ho")]
"""
TOOLS = """
class Box(vf.Toolset):
    @vf.tool
    def peek(self):
        '''Look inside.'''
        return "a key"
"""
ALIAS = "import verifiers.v1 as vf"
_numbers = itertools.count()


def source(imports=ALIAS, body="", config=", self.config.task"):
    return TASKS.format(imports=imports, body=body, config=config)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with ExitStack() as stack:

        def plan(text, requires=None, under=lambda table: {"taskset": table}, select=None, **keys):
            name = f"greetings_{next(_numbers)}"
            (tmp_path / f"{name}.py").write_text(text)
            project = {"name": name, "dependencies": [requires] if requires else []}
            (tmp_path / "pyproject.toml").write_text(tomli_w.dumps({"project": project}))
            table = {"model": "openai/m", "select": select or {}, **under({"id": f"{name}.py", **keys})}
            (path := tmp_path / "config.toml").write_text(tomli_w.dumps(table))
            return plan_evals(stack, [EvalSpec(load_config(path))], "none")[0]

        yield plan
    alias_verifiers(False)


def in_env(table):
    return {"env": {"taskset": table}}


@pytest.mark.parametrize(
    ("text", "keys", "generation"),
    [
        (source(), {}, "0.2"),
        (source(body="def data_of(self): return vf.TaskData(network_allow=[])"), {}, "0.4"),
        (source(body="limit = vf.TaskTimeout(setup=max(1, 2), agent=5)"), {}, "0.4"),
        (source(body="def late(self, trace): return trace.stop_condition == 'agent_timeout'"), {}, "0.4"),
        (source(body="def part(self, trace): return trace.rewards['a'].score"), {}, "0.4"),
        (source(body="def part(self, trace): r = trace.rewards.get('a'); return r and r.score"), {}, "0.4"),
        (
            source(body="def part(self, trace, verdict): r = trace.rewards['a']; return verdict.score"),
            {},
            "0.2",
        ),
        (source(body="limit = vf.TaskTimeout(harness=5)  # no network_allow"), {}, "0.2"),
        (source("import vftui as vf", body="limit = vf.TaskTimeout(agent=5)"), {}, "0.2"),
        (source("from verifiers.v1 import *\n" + ALIAS), {}, "0.2"),
        (source(body="def runtime_env(self): return {}"), {"requires": "verifiers<0.3"}, "0.4"),
        (source(ALIAS + "\nfrom verifiers.v1.utils.decorators import reward"), {}, "0.4"),
        (source(body="@vf.stop\n    def loud(self, reply: vf.Response): return False"), {}, "0.4"),
        (source(ALIAS + TOOLS + "vf.intercept", "tools = (Box,)"), {"under": in_env}, "0.2"),
        (source(ALIAS + "\nvf.intercept"), {}, "0.4"),
        (source(), {"requires": "verifiers[all]>=0.3.1,<1"}, "0.4"),
        (source(), {"requires": "verifiers==0.2.1", "under": in_env}, "0.2"),
        (source(), {"under": in_env}, "0.4"),
        (source(ALIAS + "\nvf.User, vf.Reward"), {"verifiers_version": 0.4}, "0.4"),
        (source("import vftui as vf", "def runtime_env(self): return {}"), {"under": in_env}, "0.2"),
    ],
    ids=lambda value: value if value in ("0.2", "0.4") else "",
)
def test_telling_the_generation(plan, text, keys, generation):
    planned = plan(text, **keys)
    task = planned.tasks.task(1)
    assert (generation_of(planned), generation_of(task)) == (generation, generation)
    assert task.data.idx == {"0.2": 7, "0.4": 1}[generation]


def test_tasks_are_selected_by_key(plan):
    key = plan(source()).tasks.task(1).key
    for table, prompt in (("include", "Ho"), ("exclude", "Hi")):
        tasks = plan(source(), select={table: {"keys": [key]}}).tasks
        assert (len(tasks), tasks.task(0).data.prompt) == (1, prompt)


def plugging(**entry):
    return {"task": {"rewards": {"greet": entry}}}


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (source(ALIAS + "\nvf.User, vf.Reward"), {}, "uses User.*and Reward.*verifiers_version"),
        (source(ALIAS + TOOLS, "toolsets = classmethod(lambda cls, config: [Box])"), {}, "Toolset instances"),
        (source(), plugging(weight=2), "rewards.greet: .*Did you mean 'greeted'"),
        (source(), plugging(fn="gone.py:f"), "rewards.greet.fn: there is no file"),
        (source(), plugging(fn="json.dump_it"), "no function 'dump_it'"),
        (source(), plugging(fn="rewards.py"), "should name a function"),
        (source(), plugging(fn="json:dumps"), "asks for 'obj'"),
        (source(config=""), plugging(fn="json:dumps"), r"Greet\(data, self.config.task\)"),
        (
            source(),
            {"task": {"judges": [{"id": "reference", "prompt": "grade.txt"}]}},
            "there is no .*grade.txt",
        ),
        (source(), {"task": {"judges": [{"id": "decision"}]}}, "'decision'.*rubric"),
        (source(), {"system_prompt": "Be brief."}, "taskset.system_prompt: cannot read"),
    ],
    ids=lambda value: "",
)
def test_refused(plan, text, keys, words):
    with pytest.raises(vf.InputError, match=words):
        plan(text, **keys)


def test_the_files_that_a_config_names_go_to_workers(plan, tmp_path):
    (tmp_path / "shipped_scores.py").write_text(EXTRAS)
    (tmp_path / "grade.txt").write_text("{response}")
    judges = [{"id": "reference", "answer_field": "id", "prompt": "grade.txt"}]
    planned = plan(source(), task={"judges": judges, "metrics": {"size": {"fn": "shipped_scores.length"}}})
    assert {str(tmp_path / "shipped_scores.py"), str(tmp_path / "grade.txt")} <= {
        *worker_spec([planned]).shipped
    }


def test_a_judges_template(plan, tmp_path):
    (tmp_path / "my prompt").write_text('{"a": {{1}}} {response} {other}')
    judges = [{"id": "reference", "answer_field": "id", "prompt": "my prompt"}]
    (judge,) = plan(source(), task={"judges": judges}).tasks.task(0).plugged_judges()
    assert judge.build_messages(response="{answer}", answer="x") == '{"a": {{1}}} {answer} {other}'
    own = ALIAS + "\nclass Own(vf.Judge):\n    prompt = '{{x}} {reply}'"
    for version, filled in (("0.2", "{x} Hi"), ("0.4", "{{x}} Hi")):
        module = sys.modules[type(plan(source(own), verifiers_version=version).taskset).__module__]
        assert module.Own().build_messages(reply="Hi") == filled


EXTRAS = """
def length(trace):
    return len(trace.last_reply)

def enough(trace):
    return trace.num_turns >= 5
"""


@pytest.mark.long
def test_resume_and_rescore_follow_plugged_functions_and_toolsets(project, endpoint):
    endpoint.script = lambda call: "Done." if call.turn else Reply(tool_calls=[ToolUse("box_peek")])
    text = source(
        ALIAS + textwrap.dedent(TOOLS),
        "toolsets = classmethod(lambda cls, config: [Box(vf.ToolsetConfig())])",
    )
    project.write("extra/scores.py", EXTRAS)
    rewards = {"size": {"fn": "extra/scores.py:length", "weight": 0.1}, "greeted": {"weight": 2}}
    stops = {"enough": {"fn": "extra/scores.py:enough"}}
    project.config(endpoint, text, taskset={"task": {"rewards": rewards, "stops": stops}})
    assert project.run().json["rewards"] == {"greeted": 2, "size": 0.5}
    assert endpoint.calls[-1].tool_results == ["a key"]

    heavier = "--taskset.task.rewards.size.weight=1"
    assert project.vftui("rescore", "out", "--json", "-o", "heavier", heavier).json["rewards"]["size"] == 5
    project.write("extra/scores.py", edited := EXTRAS.replace("len(", "2 * len("))
    assert project.vftui("resume", "out", "--json", "--rerun-changed", heavier).json["rewards"]["size"] == 10
    assert len(endpoint.calls) == 4

    project.write("extra/scores.py", edited.replace("5", "1"))
    assert "enough" in project.vftui("resume", "out").stderr
    assert project.vftui("resume", "out", "--json", "--rerun-changed").json["stop_conditions"] == {
        "enough": 2
    }
    project.write("my_tasks.py", text.replace("a key", "a coin"))
    assert "Box.peek" in project.vftui("resume", "out").stderr
