import pytest

from tests.ui.driving import settle
from tests.ui.ranked import MODELS, fill_by_skill, grid_of, press, question
from vftui.store import lifecycle

SIZES = pytest.mark.parametrize(
    ("size", "theme"), [((80, 24), "dark"), ((140, 40), "light")], ids=["small", "large"]
)


def pressing(*keys):
    async def prepare(pilot):
        await settle(pilot)
        await press(pilot, *keys)

    return prepare


@SIZES
def test_ranking(looks_the_same, new_run, size, theme):
    evals = grid_of(variants=["temperature=0", "temperature=0.7"], tasksets=["gsm8k", "mmlu-pro"])
    run = new_run(30, evals=evals, data=question, name="pick", settings={"max_cost_usd": 20})
    assert looks_the_same(fill_by_skill(run, evals, 20).folder, size, theme, pressing("j", "l", "space"))


@SIZES
@pytest.mark.parametrize("view", ["ranking", "grid"])
def test_race(looks_the_same, new_run, view, size, theme):
    evals = grid_of([*MODELS, "mistral/no-key"])
    evals[2]["stop_reason"], evals[3]["stop_reason"] = "beaten", "auth"
    notices = ["an eval of mistral/no-key has stopped: the endpoint refused its key."]
    run = fill_by_skill(new_run(30, 2, evals=evals, data=question, notices=notices), evals, 16)
    run.transact(lifecycle.skip(range(153, 181)))
    assert looks_the_same(run.folder, size, theme, pressing("j", *["d"] * (view == "grid")))
