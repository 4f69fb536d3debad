"""The SDKs' own stream helpers, which check more than their types do, read what the dialects write."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.dialects.support import CHAT, MESSAGES, RESPONSES, body_of, each_dialect
from tests.endpoint import Endpoint, Reply, ToolUse
from vftui.core.text import from_json

REPLY = Reply("Two calls", "Think.", [ToolUse("f", {"x": 1}), ToolUse("g", {})])


def final_body(dialect, url):
    ask = [{"role": "user", "content": "Hi"}]
    if dialect is MESSAGES:
        from anthropic import Anthropic

        with (
            Anthropic(base_url=url.removesuffix("/v1"), api_key="k", max_retries=0) as client,
            client.messages.stream(model="m", messages=ask, max_tokens=9) as stream,
        ):
            return stream.get_final_message().to_dict()
    from openai import OpenAI

    with OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        if dialect is RESPONSES:
            with client.responses.stream(model="m", input=ask) as stream:
                return stream.get_final_response().to_dict(warnings=False)
        with client.chat.completions.stream(
            model="m", messages=ask, stream_options={"include_usage": True}
        ) as stream:
            return stream.get_final_completion().to_dict(warnings=False)


def assert_is_the_reply(dialect, body):
    seen, expected = dialect.read_response(body), CHAT.read_response(body_of(CHAT, REPLY))
    seen.message.provider_state = None
    assert (seen.message, seen.usage, seen.finish_reason) == (expected.message, expected.usage, "tool_calls")


@pytest.fixture
def url(dialect):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            incoming = dialect.read_request(
                from_json(self.rfile.read(int(headers["content-length"]))), headers
            )
            body = dialect.write_response(CHAT.read_response(body_of(CHAT, REPLY)), incoming)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(dialect.keep_alive(incoming) + dialect.write_stream(body, incoming))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"


@each_dialect
def test_the_sdk_reads_a_stream_that_opens_with_a_keep_alive(dialect, url):
    assert_is_the_reply(dialect, final_body(dialect, url))


@each_dialect
def test_the_sdk_reads_the_scripted_endpoint_after_an_outage(dialect):
    with Endpoint(REPLY, key="k") as endpoint:
        url = endpoint.url
        endpoint.stop()
        endpoint.start()
        assert_is_the_reply(dialect, final_body(dialect, url))
        assert (endpoint.tally.calls, endpoint.tally.input, endpoint.calls[0].prompt) == (1, 100, "Hi")
