"""inspect-evals' GSM8K, with OpenAI's published replies, under vftui and under Inspect itself."""

import json

from tests.real.inspect_tasks.support import assert_alike
from tests.support import data_file


def test_each_row_has_inspects_request_and_the_published_verdict(bench):
    rows = data_file("gsm8k-test.jsonl").read_text()
    replies = data_file("gsm8k-175b-verification.jsonl").read_text().splitlines()
    published = {row["question"].strip(): row for row in map(json.loads, replies)}
    for split in ("train", "test"):  # A folder with the data set's name stands in for the hub.
        bench.project.write(f"openai/gsm8k/main/{split}.jsonl", rows)
    bench.endpoint.script = lambda call: published[call.prompt.split("\n\n")[1].strip()]["solution"]

    ours = bench.vftui("inspect_evals/gsm8k")

    rollouts = bench.project.rollouts()
    verdicts = {each["task"]["data"]["prompt"].strip(): each["reward"] for each in rollouts}
    assert verdicts == {question: row["is_correct"] for question, row in published.items()}
    assert (sum(verdicts.values()), len(verdicts)) == (742, 1319)
    assert_alike(ours, bench.inspect("inspect_evals/gsm8k"))
