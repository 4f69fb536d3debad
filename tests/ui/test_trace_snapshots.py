import pytest

from tests.ui.traces import agent_run, press, push_compare, push_trace, two_runs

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
def test_trace(looks_the_same, new_run, name):
    size, theme, keys = TRACES[name]

    async def prepare(pilot):
        await push_trace(pilot)
        await press(pilot, *keys)

    assert looks_the_same(agent_run(new_run(4)).folder, size, theme, prepare)


@pytest.mark.parametrize(
    ("size", "theme", "keys"),
    [(SMALL, "light", []), (LARGE, "dark", []), (SMALL, "dark", ["enter"]), (LARGE, "light", ["enter"])],
    ids=["small", "large", "sides-small", "sides-large"],
)
def test_compare(looks_the_same, new_run, size, theme, keys):
    a, b = two_runs(new_run)

    async def prepare(pilot):
        await push_compare(pilot, a, b)
        await press(pilot, *keys)

    assert looks_the_same(a.folder, size, theme, prepare)
