import pytest

from tests.ui.driving import settle
from tests.ui.runs import Clock, fill_with_every_phase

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
    "map": ["m"],
}


@pytest.mark.parametrize("view", KEYS)
@pytest.mark.parametrize(
    ("size", "theme"), [((80, 24), "light"), ((140, 40), "dark")], ids=["small", "large"]
)
def test_dashboard(looks_the_same, new_run, view, size, theme):
    run = fill_with_every_phase(new_run(8, 2, settings=SETTINGS))

    async def prepare(pilot):
        await settle(pilot)
        for keys in filter(None, (KEYS[view][:-1], KEYS[view][-1:])):
            await pilot.press(*keys)
            await settle(pilot)

    assert looks_the_same(run.folder, size, theme, prepare)


@pytest.mark.parametrize("theme", ["dark", "colorblind"])  # The light one is in `small-live`.
def test_every_phase(looks_the_same, every_phase, theme):
    assert looks_the_same(every_phase.folder, (80, 24), theme, settle)


def test_every_phase_a_minute_later(looks_the_same, every_phase):
    clock = Clock()

    async def prepare(pilot):
        await settle(pilot)
        clock.seconds = 90
        await settle(pilot)

    assert looks_the_same(every_phase.folder, (80, 24), "dark", prepare, clock)


def test_stopped_run(looks_the_same, new_run):
    model, notices = "local/HuggingFaceTB/SmolLM2-360M-Instruct", ["No price is known."]
    run = fill_with_every_phase(new_run(8, 2, model=model, notices=notices))
    run.end("stopped", "budget", "the budget of $5.00 is spent")
    assert looks_the_same(run.folder, (80, 24), "dark", settle)
