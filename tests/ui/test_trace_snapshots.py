"""After a deliberate change: `pytest tests/ui --snapshot-update`, and look at the new pictures."""

import pytest

from tests.ui.runs import Clock
from tests.ui.traces import agent_run, press, push_compare, push_trace, two_runs
from vftui.ui.app import VftuiApp

SMALL, LARGE, MIDDLE = (80, 24), (140, 40), (110, 28)
TRACES = {
    "tree-small": (SMALL, "dark", ""),
    "text-small": (SMALL, "light", "jjl"),
    "large": (LARGE, "dark", "jj"),
    "scores": (MIDDLE, "light", "2"),
    "calls": (MIDDLE, "dark", "3jjj"),
    "timeline": (SMALL, "dark", "4"),
    "task": (SMALL, "light", "5"),
    "logs": (MIDDLE, "dark", "}6"),
    "attempts": (MIDDLE, "light", "7"),
}


@pytest.mark.parametrize("name", TRACES)
def test_trace(snap_compare, new_run, name):
    size, theme, keys = TRACES[name]

    async def prepare(pilot):
        pilot.app.theme = theme
        await push_trace(pilot)
        await press(pilot, *keys)

    assert snap_compare(
        VftuiApp(agent_run(new_run(4)).folder, Clock()), terminal_size=size, run_before=prepare
    )


@pytest.mark.parametrize(
    ("size", "theme", "keys"),
    [(SMALL, "light", []), (LARGE, "dark", []), (SMALL, "dark", ["enter"]), (LARGE, "light", ["enter"])],
    ids=["small", "large", "sides-small", "sides-large"],
)
def test_compare(snap_compare, new_run, size, theme, keys):
    a, b = two_runs(new_run)

    async def prepare(pilot):
        pilot.app.theme = theme
        await push_compare(pilot, a, b)
        await press(pilot, *keys)

    assert snap_compare(VftuiApp(a.folder, Clock()), terminal_size=size, run_before=prepare)
