"""A scripted endpoint that also serves vLLM's token-in, token-out route, and a tokenizer to go with it.

    with TokenEndpoint(script) as ep:
        client = {"type": "train", "renderer": "qwen3", "renderer_model_name": save_tokenizer(folder)}

On that route a script takes a `Generation` and returns the reply's text, a `Fault`, or a dict to send as the
body. The end-of-turn token is added to the text. `ep.generations` holds every request.

Log-probabilities name their token as vLLM 0.36 does, by an integer `token_id`. With `ep.numbers_tokens = False`
they do as older versions, by a `token` of the form "token_id:N". `ep.cut_reason` is the finish reason of a reply
that `max_tokens` cuts.

A token is a byte or one of Qwen's markers. The tokenizer also has one token for "ok", which the endpoint never
produces: a reply with "ok" in it changes its ids if it is ever encoded again.
"""

import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.endpoint.script import Fault
from tests.endpoint.server import Endpoint, _refusal

OK = 256
MARKERS = (
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"),
    *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
)
_PIECES = [*(bytes([byte]) for byte in range(256)), b"ok", *(marker.encode() for marker in MARKERS)]
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def encode(text):
    parts = re.split(f"({'|'.join(map(re.escape, MARKERS))})", text)
    return [
        id for part in parts for id in ([_PIECES.index(part.encode())] if part in MARKERS else part.encode())
    ]


def decode(ids):
    return b"".join(_PIECES[id] for id in ids).decode()


def save_tokenizer(folder):
    """Writes it into `folder`, and returns that as text."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    vocabulary = {chr(byte): byte for byte in visible} | {chr(256 + n): byte for n, byte in enumerate(hidden)}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": marker, "special": "|" in marker, **flags}
            for id, marker in enumerate(MARKERS, OK + 1)
        ],
        "pre_tokenizer": as_bytes,
        "decoder": as_bytes,
        "model": {"type": "BPE", "vocab": vocabulary | {"ok": OK}, "merges": [["o", "k"]]},
    }
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "chat_template": _TEMPLATE,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return str(folder)


@dataclass(eq=False)
class Generation:
    body: dict
    headers: dict
    number: int
    produced: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)

    @property
    def received(self):
        return self.body["token_ids"]

    @property
    def text(self):
        return decode(self.received)

    @property
    def turn(self):
        return self.text.count("<|im_start|>assistant") - 1


class TokenEndpoint(Endpoint):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.generations = []
        self.numbers_tokens = True
        self.cut_reason = "length"

    def _add_routes(self, router):
        super()._add_routes(router)
        router.add_post("/inference/v1/generate", self._generate)

    async def _generate(self, request):
        if not self._admits(request):
            return _refusal("chat", Fault.status(401, "Incorrect API key provided."))
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Generation(await request.json(), headers, len(self.generations))
        self.generations.append(call)
        try:
            answer = self.script(call) if callable(self.script) else self.script
        except Exception as error:
            self._script_errors.append(error)
            answer = Fault.status(500, f"The script raised {error!r}")
        if isinstance(answer, Fault):
            return _refusal("chat", answer)
        if isinstance(answer, dict):
            return web.json_response(answer)
        whole = encode(f"{answer}<|im_end|>")
        call.produced = whole[: call.body["sampling_params"].get("max_tokens", 16)]
        call.logprobs = [-call.number - at / 1024 for at in range(len(call.produced))]
        entries = zip(call.produced, call.logprobs, strict=True)
        choice = {
            "token_ids": call.produced,
            "finish_reason": "stop" if call.produced == whole else self.cut_reason,
            "logprobs": {"content": [self._logprob(id, value) for id, value in entries]},
        }
        return web.json_response({"request_id": f"gen-{call.number}", "choices": [choice]})

    def _logprob(self, id, value):
        token = (
            {"token_id": id, "rank": 1} if self.numbers_tokens else {"token": f"token_id:{id}", "bytes": None}
        )
        entry = {**token, "logprob": value}
        return {**entry, "top_logprobs": [entry]}
