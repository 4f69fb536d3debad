"""The attributes and hooks of verifiers' classes that vftui's own lack."""

import subprocess
import sys

import pytest
from openai.types import CompletionUsage

import vftui
from vftui.compat import members
from vftui.core.calls import ModelCall
from vftui.core.timing import Span, Timing
from vftui.core.traces.graph import Branch, MessageNode
from vftui.plugins.registry import alias_verifiers


@pytest.fixture
def vf():
    alias_verifiers()
    import verifiers.v1

    yield verifiers.v1
    alias_verifiers(active=False)


def test_only_the_agents_span_hides_a_member_of_vftuis_own():
    # In a fresh process, since the alias has changed the classes in this one.
    code = (
        "import inspect; from vftui.compat.members import additions; "
        "print(*(f'{c.__name__}.{n}' for c, n, _ in additions() if n in (*dir(c), *inspect.get_annotations(c))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["Timing.agent"]


def test_none_outlives_the_alias_and_the_one_that_was_hidden_comes_back(vf):
    alias_verifiers(active=False)
    timing = Timing()
    assert [(cls, name) for cls, name, _ in members.additions() if name in dir(cls)] == [(Timing, "agent")]
    assert timing.agent is timing.running


def test_a_tasks_hooks_can_be_listed_but_not_overridden(vf):
    class Graded(vf.Task):
        @vf.reward
        async def right(self): ...

    task = Graded(vf.TaskData(prompt="Hi"))
    assert task.hooks("reward") == [task.right]
    with pytest.raises(TypeError, match=r"overriding Task\.hooks"):
        type("Own", (vf.Task,), {"hooks": lambda self, kind: []})


def test_a_branch_lines_up_its_tokens(vf):
    def node(ids, mask, logprobs):
        tokens = {"token_ids": ids, "mask": mask, "logprobs": logprobs}
        return MessageNode(parent=None, message=vf.UserMessage(content=""), tokens=tokens)

    nodes = [node([1], [False], []), node([2, 3, 4], [False, True, True], [-0.5, -0.25])]
    branch = Branch(0, nodes, [ModelCall(usage=vf.Usage(7)), ModelCall(dialect="responses")])
    assert (branch.token_ids, branch.logprobs) == ([1, 2, 3, 4], [0, 0, -0.5, -0.25])
    assert (branch.last_usage.prompt_tokens, branch.calls[1].endpoint, branch.tools) == (7, "/responses", [])


def test_the_agents_time_is_split_without_the_waits(vf):
    span = Timing(running=Span(10, 20), model_seconds=3, waiting_seconds=5).agent
    assert (span.duration, span.model.duration, span.harness.duration) == (10, 3, 2)


def test_usage_from_the_sdk_leaves_cached_tokens_out_of_the_prompts(vf):
    counts = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
    usage = vf.Usage.from_openai(CompletionUsage(**counts, prompt_tokens_details={"cached_tokens": 4}))
    assert (usage.prompt_tokens, usage.cached_input_tokens, usage.total_tokens) == (5, 4, 11)


def test_reading_a_missing_member_says_what_to_use(vf):
    with pytest.raises(AttributeError, match=r"ToolCall.namespace is not supported by vftui. Use its name"):
        _ = vf.ToolCall(id="1", name="f", arguments="{}").namespace
    trace = vf.Trace(task=vf.TraceTask("Task", vf.TaskData(idx=0, prompt="Hi")))
    with pytest.raises(AttributeError, match=r"Trace.runtime is not supported by vftui. Take `runtime`"):
        _ = trace.runtime


@pytest.mark.parametrize(
    ("base", "hook"),
    [
        ("Env", "run_episode"),
        ("SingleAgentEnv", "serving"),
        ("RubricJudge", "grade_batch"),
        ("Task", "hooks"),
        ("Taskset", "select"),
        ("Toolset", "register"),
    ],
)
def test_a_hook_that_would_never_be_called_is_refused(vf, base, hook):
    with pytest.raises(TypeError, match=rf"overriding \w+\.{hook} is not supported by vftui\. \w"):
        type("Mine", (getattr(vf, base),), {hook: lambda self, argument: None})


def test_a_tool_a_helper_or_plain_vftui_code_may_have_such_a_name(vf):
    class Desk(vf.Toolset):
        @vf.tool
        def register(self, guest: str) -> str:
            return guest

    class Rows(vf.Taskset):
        def transform(self, row):
            return row.upper()

        def load(self):
            return [self.transform(row) for row in "ab"]

    class Plain(vftui.Toolset):
        def register(self):
            return "own"

    assert (Desk(None).register("Al"), Rows(vf.TasksetConfig()).load(), Plain(None).register()) == (
        "Al",
        ["A", "B"],
        "own",
    )
