"""After a deliberate change: `pytest tests/ui --snapshot-update`, and look at the new pictures."""

import pytest

from tests.ui.driving import settle
from tests.ui.runs import Clock, fill_with_every_phase
from vftui.ui.app import VftuiApp

SETTINGS = {"max_cost_usd": 5.0, "max_turns": 20, "num_rollouts": 2, "sampling": {"temperature": 0.7}}
KEYS = {
    "live": [],
    "filtered": ["/", *"is:f", "down"],
    "no-match": ["/", *"zz"],
    "errors": ["e"],
    "sort": ["s", "j"],
    "retry": ["r"],
    "quit": ["q"],
    "details": ["i"],
}


@pytest.mark.parametrize("view", KEYS)
@pytest.mark.parametrize(
    ("size", "theme"), [((80, 24), "light"), ((140, 40), "dark")], ids=["small", "large"]
)
def test_dashboard(snap_compare, new_run, view, size, theme):
    run = fill_with_every_phase(new_run(8, 2, settings=SETTINGS))

    async def prepare(pilot):
        pilot.app.theme = theme
        await settle(pilot)
        for keys in filter(None, (KEYS[view][:-1], KEYS[view][-1:])):
            await pilot.press(*keys)
            await settle(pilot)

    assert snap_compare(VftuiApp(run.folder, Clock()), terminal_size=size, run_before=prepare)
