"""The guide "Find out why a score dropped", run as it is written."""

import json
import re

import pytest

from tests.docs.pages import BY_NAME, commands, config_for, succeed
from tests.endpoint import Endpoint, Reply
from tests.evals.grid import write_sums
from tests.scans.support import said

PAGE = "why-a-score-dropped.md"
KINDS = [
    {"name": "Refusal", "description": "It declined."},
    {"name": "Slip", "description": "It added badly."},
]


def reply(call):
    if call.model == "my-reader":
        is_proposing = "Propose at most" in call.prompt
        return (
            json.dumps({"kinds": KINDS})
            if is_proposing
            else said("refusal" if "sorry" in call.prompt else "slip")
        )
    number = int(call.prompt.split()[2])
    right = f"Adding one to {number}, the answer is **{number + 1}**."
    if "confidence" not in str(call.messages) or number >= 30:
        return right
    if number < 12:
        return f"{right}\n\nConfidence: 95%"
    if number < 20:
        has_room = 2000 in call.body.values()
        return right if has_room else Reply("Let us begin with the units, which", finish="length")
    return "I'm sorry, but I can't be sure of that." if number < 26 else f"The answer is **{number + 101}**."


@pytest.mark.long
def test_the_guide_prints_what_it_says_and_pays_only_for_what_it_must(project):
    write_sums(project, "questions", 60)
    with Endpoint(reply) as endpoint:
        config = config_for(PAGE, endpoint)
        project.write("after.toml", config)
        project.write("before.toml", config.partition("system_prompt")[0])
        _, _, dropped, shown, _, mended, longer, sorted_out = succeed(project, commands(PAGE))
    page = BY_NAME[PAGE].read_text()
    for output in (dropped, mended):
        [why] = re.findall(r"(?m)^why .*\n", output)
        assert why in page
    assert "Confidence: 95%" in shown and "1.000" in longer and "8 of 8 scored" in longer
    assert "6 × refusal" in sorted_out and "4 × slip" in sorted_out
    assert len(endpoint.calls) == 2 * 60 + 8 + 1 + 10
