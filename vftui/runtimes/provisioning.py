"""Starts a runtime for a task's or an env's own code."""

import itertools
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

from vftui.config.plugins import HarnessConfig, IsolationConfig, RuntimeConfig
from vftui.core.aio import in_thread
from vftui.core.task_data import TaskData
from vftui.runtimes.base import Runtime, running
from vftui.runtimes.choice import choose_runtime
from vftui.runtimes.placement import Placement, RuntimeNeeds
from vftui.runtimes.work_folders import remove_folder, run_work_folder

_current: ContextVar[tuple[Callable[[], Placement], Iterator[int]]] = ContextVar("placement")


@contextmanager
def provisioning_beside(placement: Callable[[], Placement]) -> Iterator[None]:
    """In the block, a runtime that is provisioned belongs to this rollout: its limits, its room and its logs."""
    token = _current.set((placement, itertools.count(1)))
    try:
        yield
    finally:
        _current.reset(token)


@asynccontextmanager
async def provision_runtime(
    config: RuntimeConfig,
    name: str | None = None,
    env: Mapping[str, str] | None = None,
    *,
    needs: RuntimeNeeds | None = None,
    restricts_network: bool = False,
    has_setup: bool = False,
) -> AsyncIterator[Runtime]:
    """Start a fresh runtime, and stop it on leaving. One that restricts the network does so at `prepare_execution`."""
    # Written in code, it may be any class with the right `type`. This reads it as a config's table is read.
    table = {**config.model_dump(exclude_unset=True), "type": config.type}
    checked = HarnessConfig.model_validate({"runtime": table}).runtime
    with ExitStack() as stack:
        find_placement, numbers = _current.get((partial(_alone, stack), itertools.count(1)))
        beside = find_placement()
        if needs is None and isinstance(config, IsolationConfig):
            # It is a runtime's own config, which leaves the image and the rest to the task.
            needs, restricts_network = replace(beside.needs, compose=None), beside.restricts_network
        needs = needs or RuntimeNeeds()
        has_image = bool(needs.image or needs.build)
        cls, chosen = await in_thread(partial(choose_runtime, checked, has_image, checked.type == "auto"))
        placement = beside.sibling(f"{_plain(name or 'runtime')}{next(numbers)}", needs)
        placement = replace(
            placement,
            restricts_network=restricts_network,
            # Without a set-up that is sure to end, a sandbox would keep its network for what the model wrote.
            setup_expects_network=has_setup and beside.setup_expects_network,
            keeper=None,
            isolation=None,
        )
        async with running(cls(chosen, placement)) as runtime:
            runtime.env = dict(env or {})
            yield runtime


def _alone(stack: ExitStack) -> Placement:
    """A placement outside any rollout, as in an env's `start`."""
    uid = secrets.token_hex(5)
    stack.callback(remove_folder, run_work_folder(uid))
    return Placement(uid, uid, "0", TaskData(), hidden=(Path.home(), Path.cwd()))


def _plain(name: str) -> str:
    """A name that is safe as part of a folder's."""
    return "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name[:40])
