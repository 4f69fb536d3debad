import pytest

from tests.harbor.traces import IMAGE, PIXEL, run_every_shape
from tests.support import strict_json
from vftui.analysis.export.records import FORMATS, atif_files
from vftui.store.reader import RunReader


def said(document):
    return [
        (step["source"], step["message"], step.get("is_copied_context", False)) for step in document["steps"]
    ]


async def test_each_shape_of_trace_keeps_its_content_and_counts_each_call_once(tmp_path, endpoint):
    run = await run_every_shape(tmp_path, endpoint)
    with RunReader(run.folder) as reader:
        straight, tools, images, branched, failed = map(strict_json, FORMATS["atif"](reader, None))
        files = dict(atif_files(reader, None))

    assert [step["message"] for step in straight["steps"]] == ["Be brief.", "straight", "After straight."]
    metrics = straight["steps"][2]["metrics"]
    assert (metrics["prompt_tokens"], metrics["cached_tokens"], metrics["completion_tokens"]) == (105, 5, 10)
    assert straight["extra"]["reward"] == 1

    asking = tools["steps"][2]
    assert [call["arguments"] for call in asking["tool_calls"]] == [{"a": 1}, {}]
    assert asking["tool_calls"][1]["extra"] == {"raw_arguments": '{"a": '}
    assert [result["source_call_id"] for result in asking["observation"]["results"]] == ["broken", "good"]
    assert tools["steps"][3]["observation"] == {"results": [{"content": "stray"}]}

    assert images["steps"][1]["extra"] == {"images": [IMAGE["image_url"]["url"]]}
    _, kept, linked = strict_json(files["2-0/trajectory.json"])["steps"][1]["message"]
    assert files[f"2-0/{kept['source']['path']}"] == PIXEL
    assert linked["source"] == {"media_type": "image/png", "path": "https://example.invalid/a.png"}

    assert said(branched)[4:] == [
        ("agent", "After one way.", False),
        ("system", "The context starts again here.", False),
        ("system", "Be brief.", True),
        ("user", "branched", True),
        ("agent", "After branched.", True),
        ("user", "another way", False),
        ("agent", "After another way.", False),
    ]
    (side,) = branched["subagent_trajectories"]
    assert said(side) == [("user", "a side job", False), ("agent", "After a side job.", False)]
    (pointer,) = branched["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"]
    assert pointer["trajectory_id"] == side["trajectory_id"]
    paid = [step["metrics"]["cost_usd"] for step in branched["steps"] + side["steps"] if "metrics" in step]
    assert len(paid) == 4
    assert sum(paid) == pytest.approx(branched["final_metrics"]["total_cost_usd"])

    assert (failed["extra"]["reward"], failed["extra"]["error"]["phase"]) == (None, "setup")
