"""Refuses a subclass with a method that verifiers would call and vftui would not."""

from types import CodeType, FunctionType
from typing import Any

from vftui.compat.members import REFUSED
from vftui.harnesses.agents.base import BinaryAgentHarness
from vftui.harnesses.base import Harness
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasks.tools.toolset import Toolset

_THROUGH_ACP = (
    "vftui does not drive the agent over ACP. Set harness.env or harness.settings, or override launch."
)

# Beside the members that vftui lacks.
_NEVER_CALLED: dict[type, dict[str, str]] = {
    BinaryAgentHarness: {"build_env config_dir trace_home": _THROUGH_ACP},
    Harness: {"acp_close_result acp_turn_result gate_tools prepare_acp": _THROUGH_ACP},
    Task: {"hooks": "Use the decorators, or taskset.task.rewards, .metrics and .stops in the config."},
    Taskset: {
        "bounded": "Set INFINITE.",
        "select": "Choose and order the tasks in load.",
        "task_type": "Name the task's class in the base, as in Taskset[MyTask].",
    },
    Toolset: {"run": "Put what the server needs in setup."},
}


class RefusesOverrides:
    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        methods = {name: found for name, each in vars(cls).items() if (found := _function_of(each))}
        for base in cls.__mro__:
            for names, instead in (REFUSED.get(base, {}) | _NEVER_CALLED.get(base, {})).items():
                for name in sorted(methods.keys() & names.split()):
                    if not _has_another_use(name, methods):
                        raise TypeError(
                            f"overriding {base.__name__}.{name} is not supported by vftui. {instead}"
                        )


def _function_of(member: object) -> FunctionType | None:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return function if isinstance(function, FunctionType) else None


def _has_another_use(name: str, methods: dict[str, FunctionType]) -> bool:
    """Whether the method is decorated, or is called by another of its class.

    Code for verifiers 0.2 may have a reward, a tool or a helper under a name that 0.4 took.
    """
    others = (method.__code__ for other, method in methods.items() if other != name)
    return hasattr(methods[name], "_vftui_marks") or any(name in _names_in(code) for code in others)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
