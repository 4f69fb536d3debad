"""The token-in client against llama.cpp's server, watched by a relay that shares no code with it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from tests.support import strict_json
from tests.training.exactness import assert_exact

pytestmark = pytest.mark.usefixtures("offline")

AGENT = """
    import json, os, urllib.request

    messages = []
    for question in ("What is the capital of France?", "Tell a long story.", "Thanks!"):
        messages.append({"role": "user", "content": question})
        request = urllib.request.Request(
            os.environ["OPENAI_BASE_URL"] + "/chat/completions",
            json.dumps({"model": "any", "messages": messages}).encode(),
            {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
        )
        messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
"""


@pytest.fixture
def relay(llama_server):
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["content-length"]))
            headers = {name: self.headers[name] for name in ("authorization", "content-type")}
            reply = httpx.post(llama_server.url + self.path, content=sent, headers=headers, timeout=300)
            calls.append(observed(json.loads(sent), reply.json()))
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/v1", calls=calls)
        server.shutdown()


def observed(request, reply):
    return SimpleNamespace(received=request["prompt"], produced=reply["tokens"], reply=reply)


def with_logprobs(call, pieces):
    """Where the server leaves a log-probability out is read from the bytes, not from the ids as vftui does."""
    entries, text, call.logprobs = iter(call.reply["completion_probabilities"]), b"", []
    for token in call.produced:
        text += pieces(token)
        whole = not text.decode(errors="replace").endswith("\ufffd")
        call.logprobs.append(next(entries)["logprob"] if whole else None)
    assert next(entries, None) is None
    return call


def byte_pieces(model):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(byte): byte for byte in visible} | {chr(256 + n): byte for n, byte in enumerate(hidden)}
    spelling = {
        id: text for text, id in json.loads((model / "tokenizer.json").read_text())["model"]["vocab"].items()
    }
    return lambda token: bytes(byte_of[character] for character in spelling[token])


@pytest.fixture
def converse(small_model, project, llama_server, relay):
    def converse(resumed=False, **sampling):
        project.env["TEST_KEY"] = llama_server.key
        project.config(
            relay,
            model=llama_server.model,
            client={"type": "train", "server": "llama.cpp", "renderer_model_name": str(small_model)},
            sampling={"temperature": 0, "max_tokens": 16, **sampling},
            harness={
                "id": "command",
                "command": ["python", str(project.write("agent.py", AGENT))],
                "runtime": {"type": "subprocess"},
            },
            num_tasks=1,
        )
        run = project.run(*(["--max-cost-usd", "0.000001"] if resumed else []))
        if resumed:
            assert (run.code, len(relay.calls)) == (3, 1), run.stderr
            run = project.vftui("resume", "out", "--max-cost-usd", "1")
        assert (run.code, len(relay.calls)) == (0, 3), run.stderr
        exported = project.vftui("export", "out", "--format", "train")
        (sample,) = map(strict_json, exported.stdout.splitlines())
        pieces = byte_pieces(small_model)
        calls = [with_logprobs(call, pieces) for call in relay.calls]
        assert sample["token_ids"] == calls[-1].received + calls[-1].produced
        assert_exact([sample], calls)
        return calls, project.rollouts()[0]["nodes"][1]["message"]["content"]

    return converse


def test_exported_ids_are_those_that_the_server_saw_across_a_resume(converse):
    calls, first_reply = converse(resumed=True)
    assert "Paris" in first_reply
    assert {call.reply["stop_type"] for call in calls} == {"eos", "limit"}


def test_a_character_of_several_tokens_keeps_them_all(converse):
    calls, first_reply = converse(grammar='root ::= "語 🙂"')
    assert first_reply == "語 🙂"
    assert None in calls[0].logprobs
