"""The tutorial, run as it is written, with the replies that its model gave."""

import re

import pytest

from tests.docs.pages import blocks, commands, succeed
from tests.endpoint import Endpoint, Reply, Tokens

PAGE = "tutorial.md"
SORRY = "I'm sorry, but as a text-based AI, I don't have the ability to provide"
NO_GEOGRAPHY = (
    f"{SORRY} geographical information. "
    "I recommend using a reliable map or a search engine to find the capital of Australia."
)
NO_ANIMALS = (
    f"{SORRY} real-time information or answer questions about specific animals or insects. "
    "I'm designed to assist with text"
)
JUPITER = (
    "The largest planet in our solar system is Jupiter. "
    "It is a gas giant with a diameter of approximately 142,984 kilometers."
)
# By a word of the question: the reply with no system prompt, its tokens, and the reply with the second prompt.
REPLIES = {
    "France": ("The capital of France is Paris.", Tokens(37, 8), "Paris"),
    "Australia": (NO_GEOGRAPHY, Tokens(37, 40), "Canberra"),
    "planet": (JUPITER, Tokens(36, 31), "The largest planet is Jupiter."),
    "spider": (NO_ANIMALS, Tokens(38, 40), "One."),
    "12": ("12 times 12 equals 144.", Tokens(40, 13), "144"),
    "17": ("17 times 23 is 391.", Tokens(40, 13), "17 * 23 = 391"),
}


def reply(call):
    [(text, tokens, brief)] = [each for word, each in REPLIES.items() if word in call.prompt]
    if call.messages[0]["role"] == "system":
        return brief
    return Reply(text, usage=tokens, finish="length" if tokens.output == 40 else "stop")


def without_times(text):
    return re.sub(r"(?m)<?[\d.]+m?s\b|runs/\S+|^phases .*", "", text)


@pytest.mark.long
def test_the_tutorial_prints_what_it_says(project):
    project.write("questions.csv", blocks(PAGE, "csv")[0])
    with Endpoint(reply) as endpoint:
        client = f'client = {{ base_url = "{endpoint.url}", price = {{ input = 0, output = 0 }} }}\n'
        project.write("first.toml", client + blocks(PAGE, "toml")[0])
        _, report, trace, _, comparison = succeed(project, commands(PAGE))
    shown_report, shown_trace, verdict = blocks(PAGE, "text")
    assert without_times(report) == without_times(shown_report)
    assert without_times(trace) == without_times(shown_trace)
    assert comparison.endswith(verdict)
