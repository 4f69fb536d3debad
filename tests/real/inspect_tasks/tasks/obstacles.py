"""Tasks that vftui must refuse, and some near them that it must not."""

from inspect_ai import SampleSource, Task, task, task_source
from inspect_ai.agent import as_tool, human_cli, react
from inspect_ai.approval import ApprovalPolicy, auto_approver, human_approver
from inspect_ai.dataset import Sample
from inspect_ai.review import ReviewPolicy, human_reviewer
from inspect_ai.scorer import includes
from inspect_ai.solver import chain, generate, solver, use_tools
from inspect_ai.tool import ask_user, think


class Endless(SampleSource):
    async def next_samples(self):
        return [Sample("again")]


def _parts(case):
    return {
        "plain": dict,
        "automatic_approval": lambda: {"approval": [ApprovalPolicy(auto_approver(), "*")]},
        "no_checkpoint": lambda: {"checkpoint": False},
        "other_tools": lambda: {"solver": react(tools=[think()])},
        "no_scorer": lambda: {"scorer": None},
        "source": lambda: {"dataset": Endless()},
        "early_stopping": lambda: {"early_stopping": object()},
        "checkpoint": lambda: {"checkpoint": True},
        "cost_limit": lambda: {"cost_limit": 1.0},
        "approval": lambda: {"approval": "human"},
        "late_approval": lambda: {
            "approval": [ApprovalPolicy(auto_approver(), "ls"), ApprovalPolicy(human_approver(), "*")]
        },
        "agents_approval": lambda: {"solver": react(approval=[ApprovalPolicy(human_approver(), "*")])},
        "review": lambda: {"review": [ReviewPolicy(human_reviewer(), "*")]},
        "human": lambda: {"solver": human_cli()},
        "ask_user": lambda: {"solver": [chain(use_tools(ask_user())), generate()]},
        "nested": lambda: {
            "solver": react(tools=[as_tool(react(name="a", description="A.", tools=[ask_user()]))])
        },
    }[case]()


@task
def having(case, words="Hello"):
    return Task(**{"dataset": [Sample(words, target="x")], "scorer": includes()} | _parts(case))


@solver
def approved_at_run_time():
    async def solve(state, generate):
        from inspect_ai.approval import approval

        state.tools = [think()]
        with approval([ApprovalPolicy(human_approver(), "*")]):
            return await generate(state)

    return solve


@task
def asks_later():
    return Task(
        [Sample("Hello", target="x")], solver=approved_at_run_time(), scorer=includes(), max_samples=1
    )


@task_source
def many():
    raise NotImplementedError
