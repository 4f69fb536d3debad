"""Decides when a runtime has the network: never, during the set-up only, or always."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from vftui.config.plugins import IsolationConfig, RuntimeConfig
from vftui.core.errors import InputError
from vftui.core.messages import SystemMessage, text_of
from vftui.core.task_data import TaskData
from vftui.runtimes.placement import Placement

NOTICE = "You have no access to the internet here."
NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure (?:in name resolution|resolving)|Could not resolve host"
    r"|Name or service not known|EAI_AGAIN|dns error"
)
"""What programs say when there is none."""


class Network(Enum):
    NEVER = auto()
    SETUP = auto()
    ALWAYS = auto()


def network_of(config: IsolationConfig, placement: Placement, default: bool) -> Network:
    """Return when a runtime has the network. `default` says whether it does if neither config nor task says."""
    asked = placement.needs.network if config.network is None else config.network
    if asked is False:
        return Network.NEVER
    if is_restricted(config, placement):
        return Network.SETUP
    if asked or default:
        return Network.ALWAYS
    return Network.SETUP if placement.setup_expects_network else Network.NEVER


def is_restricted(config: RuntimeConfig, placement: Placement) -> bool:
    return placement.restricts_network or config_restricts(config)


def config_restricts(config: RuntimeConfig) -> bool:
    return _blocks_all(getattr(config, "allow", None), getattr(config, "block", None))


def task_restricts(task: TaskData) -> bool:
    """Whether the task takes the network from its agent. Raises InputError if it would take only some hosts."""
    allow, block = task.network_allow, task.network_block
    if _blocks_all(allow, block):
        return True
    if block or "*" not in allow:
        key = "network_block" if block else "network_allow"
        raise InputError(
            f"task {task.name or task.idx} lists hosts in {key} ({', '.join(block or allow):.100}), but vftui "
            "cannot filter by host. Set allow = [] in the runtime's table, which leaves the network to the "
            "set-up alone, or take the list out of the task."
        )
    return False


def restricts(config: RuntimeConfig, task: TaskData) -> bool:
    """The config comes first, since to block every host honours any list of them."""
    return config_restricts(config) or task_restricts(task)


def with_notice(task: TaskData) -> TaskData:
    """The task, with a system prompt that says that there is no network."""
    first = task.prompt[0] if isinstance(task.prompt, list) and task.prompt else None
    if task.system_prompt is None and isinstance(task.prompt, list) and isinstance(first, SystemMessage):
        own = SystemMessage(content=f"{text_of(first.content)}\n\n{NOTICE}")
        return task.model_copy(update={"prompt": [own, *task.prompt[1:]]})
    return task.model_copy(update={"system_prompt": "\n\n".join(filter(None, [task.system_prompt, NOTICE]))})


def _blocks_all(allow: Sequence[str] | None, block: Sequence[str] | None) -> bool:
    return (allow is not None and not allow) or "*" in (block or ())
