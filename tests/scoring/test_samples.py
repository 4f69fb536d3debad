"""The sample configs with a judge, a rubric and a group reward."""

import json
from collections import Counter

from tests.in_process import run_in_process
from tests.support import PRICE, ROOT
from vftui.config.reading.load import load_config, to_table


async def run_sample(name, folder, endpoint):
    table = to_table(load_config(ROOT / "sample_configs" / f"{name}.toml"))
    for judge in table["taskset"].get("task", {}).get("judges", []):
        judge["price"] = PRICE  # On loopback it has no list price, which a sample's budget needs.
    return await run_in_process(folder, endpoint, **table | {"model": "test-model", "client": {}})


async def test_judge(tmp_path, endpoint):
    def script(call):
        if call.model == "test-model":
            return "Bogota"
        return "yes" if "Expected: Bogotá\nBogota" in call.prompt else "no"

    endpoint.script = script
    run = await run_sample("judge", tmp_path, endpoint)
    assert [row.rewards for row in run.rows] == [{"reference": score} for score in (1, 0, 0, 0)]


async def test_rubric(tmp_path, endpoint):
    verdicts = {"next_step": "yes", "no_inventions": "no", "tone": "neutral"}
    graded = json.dumps(
        {"verdicts": [{"name": name, "verdict": verdict} for name, verdict in verdicts.items()]}
    )
    endpoint.script = lambda call: "Send it back." if call.model == "test-model" else graded
    summary = (await run_sample("rubric", tmp_path, endpoint)).json
    assert (summary["reward"]["mean"], summary["metrics"]["words"]) == (0.625, 3)


async def test_group_reward(tmp_path, endpoint):
    asked = Counter()

    def script(call):
        asked[call.prompt] += 1
        return ["Paris", "It is Paris.", "No."][asked[call.prompt] - 1]

    endpoint.script = script
    run = await run_sample("group_reward", tmp_path, endpoint)
    assert sorted(row.reward for row in run.rows) == [0] * 7 + [1, 1.5]
