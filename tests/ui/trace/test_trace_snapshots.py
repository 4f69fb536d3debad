import pytest

from tests.ui.driving import settle
from tests.ui.traces import agent_run, press, push_compare, push_trace, said_of, two_runs
from vftui.ui.trace.review import open_review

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


REPLY = """## Working it out

The train covers **120 km** in *an hour and a half*, so `speed = 120 / 1.5`, and 2*3*4 has no part in it.

| Hours | Distance |
|---|---|
| 1.5 | 120 km |
| 4 | **320 km** |

- Check it with [a calculator](https://example.com/calc), which is quicker than doing it again by hand.
```python
print(120 / 1.5 * 4)  # km
```
<answer>\\boxed{320}</answer>
Confidence: 95%"""


@pytest.mark.parametrize(
    ("size", "theme", "is_review"),
    [(LARGE, "light", False), (SMALL, "dark", True)],
    ids=["markdown", "review"],
)
def test_labelled(looks_the_same, new_run, size, theme, is_review):
    run = new_run(1)
    run.rollout(0).answer(REPLY).score(0, expected="320", given="95")
    said_of(run.end(), 1, "scan", "hedged", True, "It ends with a confidence.", node=1)
    said_of(run, 1, "note", "note", None, "The answer is right.")

    async def prepare(pilot):
        await settle(pilot)
        await (open_review(pilot.app.screen) if is_review else push_trace(pilot))
        await settle(pilot)

    assert looks_the_same(run.folder, size, theme, prepare)
