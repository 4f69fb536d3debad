import copy
import random
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tests.dialects.agents import REQUESTS
from tests.dialects.support import (
    CHAT,
    MESSAGES,
    RESPONSES,
    asking,
    assemble,
    body_of,
    each_dialect,
    events_of,
    framed,
    seeded,
)
from tests.endpoint import Reply, Tokens, ToolUse
from vftui.core.calls import Request
from vftui.core.messages import AssistantMessage, ToolMessage, UserMessage, calls_of
from vftui.core.text import from_json, to_json
from vftui.dialects.base import BadRequest, Failure

texts = st.text('ab "\\\n\r\u2028\u0085é😀:{', min_size=1, max_size=12)
counts = st.integers(1, 999)
replies = st.builds(
    Reply,
    text=texts,
    reasoning=st.none() | texts,
    tool_calls=st.lists(
        st.builds(ToolUse, st.sampled_from("fg"), st.dictionaries(texts, texts, max_size=2)), max_size=3
    ),
    finish=st.sampled_from([None, "length", "content_filter"]),
    usage=st.builds(Tokens, counts, counts, counts, counts, st.just(1)),
)
RICH = Reply(
    "Two é😀\u2028 calls", "Think.", [ToolUse("f", {"x": "é"}), ToolUse("g", {})], extra={"odd": {"a": 1}}
)


def plain(response):
    return (
        response.message.model_copy(update={"provider_state": None}),
        response.finish_reason,
        response.usage,
    )


@each_dialect
@seeded(25)
@given(replies, st.lists(st.floats(0, 1), max_size=30), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_a_stream_cut_anywhere_equals_the_unstreamed_reply(dialect, reply, cuts, newline):
    data = framed(events_of(dialect, reply)).replace(b"\n", newline)
    edges = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    body = assemble(dialect, *(data[start:end] for start, end in pairwise(edges)))
    response = dialect.read_response(body)
    assert response == dialect.read_response(body_of(dialect, reply))
    assert (response.message.content, response.finish_reason) == (reply.text, reply.finish)


@each_dialect
def test_a_stream_fed_byte_by_byte_shows_all_its_text(dialect):
    data = b"\xef\xbb\xbf" + framed(events_of(dialect, RICH)).replace(b"\n", b"\r\n")
    assembler = dialect.assembler()
    assert "".join(assembler.feed(data[i : i + 1]) for i in range(len(data))) == RICH.reasoning + RICH.text
    assert dialect.read_response(assembler.finish()) == dialect.read_response(body_of(dialect, RICH))


@each_dialect
@seeded(15)
@given(replies)
def test_a_reply_is_the_same_in_every_dialect_and_after_translation(dialect, reply):
    response = dialect.read_response(body_of(dialect, reply))
    for harness in (CHAT, RESPONSES, MESSAGES):
        incoming = asking(harness, stream_options={"include_usage": True})
        body = harness.write_response(response, incoming)
        again = assemble(harness, harness.keep_alive(incoming), harness.write_stream(body, incoming))
        assert plain(response) == plain(harness.read_response(body_of(harness, reply)))
        assert plain(response) == plain(harness.read_response(body)) == plain(harness.read_response(again))


@each_dialect
@seeded(15)
@given(st.lists(st.tuples(replies, texts), max_size=3))
def test_a_history_survives_being_written_and_read(dialect, turns):
    history = [UserMessage(content="Go")]
    for reply, text in turns:
        if dialect.name == "messages":  # It refuses a block of only white space, so none is sent back.
            reply = replace(reply, text=f"{reply.text}.")
        message = dialect.read_response(body_of(dialect, reply)).message
        history.append(AssistantMessage(**from_json(to_json(message))))
        history += [ToolMessage(tool_call_id=call.id, content=text) for call in calls_of(message)]
        history.append(UserMessage(content=text))
    sent = dialect.write_request(Request(messages=history), "m", {}, False)
    read = dialect.read_request(sent.body, {}).request.messages
    assert [dict(message) | {"provider_state": None} for message in history] == [
        dict(message) | {"provider_state": None} for message in read
    ]
    assert sent.dropped == []


def nodes(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from nodes(child)


def spoiled(value, share):
    """`value` with one node after another replaced by junk, or by another node's value."""
    rng, value = random.Random(0), copy.deepcopy(value)
    places = list(nodes(value))
    words = sorted({parent[key] for parent, key in places if isinstance(parent[key], str)})
    for parent, key in places:
        good = parent[key]
        for junk in (
            None,
            True,
            -1,
            float("nan"),
            "",
            "x",
            [],
            [[]],
            [{}],
            {},
            {"type": {}},
            *rng.sample(words, 2),
        ):
            if rng.random() < share:
                parent[key] = junk
                yield value
        parent[key] = good


@each_dialect
def test_a_malformed_request_raises_only_bad_request(dialect):
    refused = 0
    for body in (None, [], "x", {}):
        with suppress(BadRequest):
            dialect.read_request(body, {})
            raise AssertionError(f"{body!r} was accepted")
    for body in spoiled(REQUESTS[dialect.name](), 0.6):
        try:
            incoming = dialect.read_request(body, {})
            dialect.relay_request(
                incoming, dict(enumerate(incoming.request.messages)), "m", {"top_p": 1}, True
            )
            for other in (CHAT, RESPONSES, MESSAGES):
                other.write_request(incoming.request, "m", {}, True)
        except BadRequest:
            refused += 1
    assert refused > 100


def serve(dialect, read, incoming):
    """1 if the reply is refused. One that is accepted must get through the rest of the pipeline."""
    try:
        body = read()
        response = dialect.read_response(body)
    except Failure as failure:
        dialect.write_stream_error(failure)
        return 1
    rewritten = response.model_copy(update={"message": response.message.model_copy(update={"content": "No"})})
    for version in (response, rewritten):
        dialect.write_stream(dialect.relay_response(body, version), incoming)
        dialect.write_request(Request(messages=[version.message]), "m", {}, False)
    return 0


@each_dialect
def test_a_malformed_reply_raises_only_failure(dialect):
    incoming = asking(dialect)
    bodies = spoiled(body_of(dialect, RICH), 1)
    assert sum(serve(dialect, lambda body=body: body, incoming) for body in bodies) > 50


@each_dialect
def test_a_malformed_stream_raises_only_failure(dialect):
    incoming = asking(dialect)
    streams = (
        b"".join(b"data: %b\n\n" % to_json(event) for event in events if event != "[DONE]")
        for events in spoiled(events_of(dialect, RICH), 0.2)
    )
    assert sum(serve(dialect, lambda data=data: assemble(dialect, data), incoming) for data in streams) > 20
