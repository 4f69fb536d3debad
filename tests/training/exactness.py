"""Checks exported samples against what a server was seen to receive and produce."""

import json

from vftui.analysis.export.records import FORMATS
from vftui.store.reader import RunReader


def samples_of(folder):
    with RunReader(folder) as reader:
        return [json.loads(line) for line in FORMATS["train"](reader, None)]


def assert_exact(samples, calls):
    """Each produced token trains once, after exactly the tokens that it followed, and nothing else trains."""
    expected = [
        ([*call.received, *call.produced[: at + 1]], logprob)
        for call in calls
        for at, logprob in enumerate(call.logprobs)
        if logprob is not None
    ]
    trained = [
        (sample["token_ids"][: at + 1], logprob)
        for sample in samples
        for at, (_, trains, logprob) in enumerate(
            zip(sample["token_ids"], sample["mask"], sample["logprobs"], strict=True)
        )
        if trains
    ]
    assert expected
    assert sorted(trained) == sorted(expected)
    seen = [[*call.received, *call.produced] for call in calls]
    assert all(sample["token_ids"] in seen for sample in samples)
