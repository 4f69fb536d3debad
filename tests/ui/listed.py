"""A folder of runs in every state, and the app open on their list."""

import asyncio
import contextlib
import os
import time

from tests.ui.driving import lines, text
from tests.ui.runs import Clock, StoredRun, fill_with_every_phase
from vftui.core.timing import Phase
from vftui.ui.app import VftuiApp

CONFIG = """model = "my-model"
num_tasks = 50
num_rollouts = 4
[client]
base_url = "http://127.0.0.1:8000/v1"
api_key_var = "TEST_KEY"
[taskset]
id = "arithmetic"
"""


def fill_with_every_status(root):
    """Returns the live run, which the caller must close. The list has them in the reverse of this order."""
    runs = root / "runs"
    (runs / "old-copy").mkdir(parents=True)
    (runs / "old-copy" / "run.db").write_text("not a database, " * 100)
    made = []
    for name, model, rewards in (
        ("baseline", "openai/gpt-small", (1, 0, 0, 1)),
        ("20231114-221320-gsm8k-9c1e", "anthropic/big-model", (1, 1, 0, 1)),
    ):
        made.append(StoredRun(runs / name, 4, model=model))
        for task, reward in enumerate(rewards):
            made[-1].rollout(task).answer().score(reward)
        made[-1].end()
    made.append(StoredRun(runs / "20231114-221320-gsm8k-41d7", 8, 2, model="openai/gpt-large"))
    fill_with_every_phase(made[-1]).end("stopped", "budget", "the budget of $5.00 is spent.")
    made.append(StoredRun(runs / "long-prompt", 4, model="local/HuggingFaceTB/SmolLM2-360M-Instruct"))
    made[-1].rollout(0).answer().score(1)
    made[-1].rollout(1).reach(Phase.RUNNING)
    made[-1].crash()
    made.append(fill_with_every_phase(StoredRun(runs / "20231114-221320-gsm8k-b52a", 8, 2)))
    for order, path in enumerate([runs / "old-copy", *(run.folder.path for run in made)]):
        (path / "config.toml").write_text(CONFIG)
        os.utime(path / "config.toml", (order, order))
    return made[-1]


@contextlib.asynccontextmanager
async def listing(size=(80, 24), **options):
    async with VftuiApp(None, Clock(7200)).run_test(size=size, **options) as pilot:
        await read_all(pilot)
        yield pilot


async def read_all(pilot):
    await pilot.app.screen.catch_up()
    await pilot.pause()


async def shows(pilot, wanted):
    deadline = time.monotonic() + 60
    while wanted not in text(pilot):
        assert time.monotonic() < deadline, f"{wanted!r} is not in:\n{text(pilot)}"
        await asyncio.sleep(0.1)


def selected(pilot):
    """The name of the run under the cursor."""
    [line] = [line for line in lines(pilot) if line.startswith("▌")]
    return line[3:].split()[2]
