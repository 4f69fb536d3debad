"""A scripted model endpoint that speaks all three dialects. It shares no code with vftui: it is the oracle.

    def script(call):
        if call.turn == 0:
            return Reply(tool_calls=[ToolUse("add", {"a": 1, "b": 2})])
        return f"It is {call.tool_results[0]}."

    with Endpoint(script) as ep:      # serves from a background thread
        ...                           # ep.url ends in /v1; ep.script can be reassigned

A script takes a `Call` and returns a str, a `Reply` or a `Fault`; such a value is itself a script. It runs on
the endpoint's event loop, so one that waits must be `async`. If it raises, the caller gets a 500 and leaving
the `with` block raises the error.

Call      dialect, body, headers (lower case), model, stream, number (arrival order, from 0),
          messages (dicts: role, text, tool_calls, tool_call_id, images), prompt (first user text),
          last (last message's text), turn (assistant messages so far), tool_results (texts), tools (names)
Reply     text, reasoning, tool_calls=[ToolUse(name, arguments, id=None)], delay, chunk_delay,
          finish ("stop", "length", "tool_calls", "content_filter", or any other word, sent as written),
          extra, top and usage_extra (more fields on the message, the body and the usage),
          usage=Tokens(input=100, output=10, cache_read=0, cache_write=0, reasoning=0, cost=None),
          a dict of those, or None to leave it out. `input` is fresh input; `reasoning` is part of `output`.
          Reasoning is signed "sig-N" (Messages) or "enc-N" (Responses), where N is the call's number.
          With `signature` it is signed so instead, and sent even when it has no text.
Fault     status(code, message=..., retry_after=None, code_name=None), error_in_200(), no_choices(),
          cut(), disconnect(), overflow(), quota(), body(status, json_body, headers=None)
Endpoint  (script, key=None, dialects=("chat", "responses", "messages"), port=0, profile=None)
          stop() and start() make an outage on the same port
          calls (all received), completed (fully answered with a Reply), in_flight, peak_in_flight,
          tally (over completed calls: calls, input, cache_read, cache_write, output, reasoning;
          as `ep.tally.input` or `ep.tally["input"]`)

A profile makes the endpoint as strict as one provider: openai, azure, anthropic, openrouter, google, deepseek,
mistral, groq, together, xai, vllm or ollama. Give its name, or an instance to set its options:

    Endpoint(script, profile="mistral")
    Endpoint(script, profile=PROFILES["ollama"](context=2048, models=["qwen3"]))    # other models are unknown

It refuses before the script is asked, and lists each `Refusal` (rule, message, status, source) in `ep.refused`.
It gives a `Reply` the provider's shape, cuts one whose `usage.output` is over the request's limit or the
provider's default, and turns broken tool arguments into the provider's error where it has one. A `Fault` goes
out unchanged. For Claude (anthropic, openrouter) input is counted from the request and cached, and `ep.bill` and
`ep.uncached_bill` are in dollars. Ollama lists the calls whose prompts it cut in `ep.profile.truncated`.
"""

from tests.endpoint.calls import Call
from tests.endpoint.profiles import PROFILES
from tests.endpoint.script import Fault, Reply, Tokens, ToolUse
from tests.endpoint.server import Endpoint

__all__ = ["PROFILES", "Call", "Endpoint", "Fault", "Reply", "Tokens", "ToolUse"]
