"""After a deliberate change: `pytest tests/ui --snapshot-update`, and look at the new pictures."""

import pytest

from tests.ui.driving import settle
from tests.ui.runs import Clock, fill_with_every_phase
from vftui.ui.app import VftuiApp

SMALL, LARGE = (80, 24), (140, 40)


@pytest.fixture
def looks_the_same(snap_compare):
    def compare(run, size, *keys, theme="dark", then_at=None):
        clock = Clock()

        async def prepare(pilot):
            pilot.app.theme = theme
            await settle(pilot)
            if keys or then_at:
                clock.seconds = then_at or clock.seconds
                await pilot.press(*keys)
                await settle(pilot)

        return snap_compare(VftuiApp(run.folder, clock), terminal_size=size, run_before=prepare)

    return compare


@pytest.mark.parametrize(
    ("theme", "size"),
    [("dark", SMALL), ("dark", LARGE), ("light", SMALL), ("colorblind", SMALL)],
    ids=["dark-small", "dark-large", "light-small", "colorblind-small"],
)
def test_every_phase(looks_the_same, every_phase, theme, size):
    assert looks_the_same(every_phase, size, theme=theme)


def test_every_phase_a_minute_later(looks_the_same, every_phase):
    assert looks_the_same(every_phase, SMALL, then_at=90)


def test_stopped_run(looks_the_same, new_run):
    run = new_run(8, 2, model="local/HuggingFaceTB/SmolLM2-360M-Instruct", notices=["No price is known."])
    fill_with_every_phase(run).end("stopped", "budget", "the budget of $5.00 is spent")
    assert looks_the_same(run, SMALL)
