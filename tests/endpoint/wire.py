"""A reply on the wire, in each dialect: as a body, and as a list of stream events."""

import json
import re

CREATED = 1_700_000_000


def _pieces(text):
    """Word by word, or in about 50 pieces when it is long."""
    if len(text) > 2000:
        size = len(text) // 50
        return [text[start : start + size] for start in range(0, len(text), size)]
    return re.findall(r"\s*\S+|\s+", text)


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _uses(call, reply):
    return [(use.id or f"call_{call.number}_{i}", use) for i, use in enumerate(reply.tool_calls or [])]


def _openai_usage(reply, input_name, output_name):
    tokens = reply.usage
    sent = tokens.input + tokens.cache_read + tokens.cache_write
    return {
        input_name: sent,
        output_name: tokens.output,
        "total_tokens": sent + tokens.output,
        f"{input_name}_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        f"{output_name}_details": {"reasoning_tokens": tokens.reasoning},
        **({} if tokens.cost is None else {"cost": tokens.cost}),
        **reply.usage_extra,
    }


def chat_body(call, reply):
    message = {"role": "assistant", "content": reply.text, **reply.extra}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": use.name, "arguments": use.text}}
            for id, use in _uses(call, reply)
        ]
    body = {"id": f"chatcmpl-{call.number}", "object": "chat.completion", "created": CREATED}
    body |= {
        "model": call.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish}],
    }
    if reply.usage:
        body["usage"] = _openai_usage(reply, "prompt_tokens", "completion_tokens")
    return body | reply.top


def chat_events(call, reply):
    """Like the other dialects', returns the events before the finish reason, and those from it on."""
    body = chat_body(call, reply)
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": CREATED, "model": call.model}
    head |= reply.top

    def chunk(delta, finish=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    events = [chunk({"role": "assistant", **reply.extra})]
    events += [chunk({"reasoning_content": piece}) for piece in _pieces(reply.reasoning or "")]
    events += [chunk({"content": piece}) for piece in _pieces(reply.text or "")]
    for index, (id, use) in enumerate(_uses(call, reply)):
        opening = {
            "index": index,
            "id": id,
            "type": "function",
            "function": {"name": use.name, "arguments": ""},
        }
        fragments = [{"index": index, "function": {"arguments": half}} for half in _halves(use.text)]
        events += [chunk({"tool_calls": [fragment]}) for fragment in (opening, *fragments)]
    ending = [chunk({}, reply.finish)]
    if reply.usage and (call.body.get("stream_options") or {}).get("include_usage"):
        ending.append({**head, "choices": [], "usage": body["usage"]})
    return events, [*ending, "[DONE]"]


def responses_body(call, reply):
    number, output = call.number, []
    if reply.reasoning or reply.signature:
        summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
        output.append(
            {
                "type": "reasoning",
                "id": f"rs_{number}",
                "summary": summary,
                "encrypted_content": reply.signature or f"enc-{number}",
            }
        )
    if reply.text is not None or not (reply.tool_calls or output):
        content = [{"type": "output_text", "text": reply.text or "", "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            | {"content": content}
        )
    for index, (id, use) in enumerate(_uses(call, reply)):
        output.append(
            {"type": "function_call", "id": f"fc_{number}_{index}", "call_id": id, "status": "completed"}
            | {"name": use.name, "arguments": use.text}
        )
    output[-1].update(reply.extra)
    reasons = {"stop": None, "tool_calls": None, "length": "max_output_tokens"}
    reason = reasons.get(reply.finish, reply.finish)
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": CREATED,
        "model": call.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": reply.usage and _openai_usage(reply, "input_tokens", "output_tokens"),
        **reply.top,
    }


def responses_events(call, reply):
    body = responses_body(call, reply)
    opening = {**body, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = []

    def emit(kind, **fields):
        events.append({"type": f"response.{kind}", "sequence_number": len(events), **fields})

    emit("created", response=opening)
    for index, item in enumerate(body["output"]):
        at = {"item_id": item["id"], "output_index": index}
        if item["type"] == "reasoning":
            emit("output_item.added", output_index=index, item={**item, "summary": []})
            for piece in _pieces(reply.reasoning or ""):
                emit("reasoning_summary_text.delta", **at, summary_index=0, delta=piece)
        elif item["type"] == "message":
            emit("output_item.added", output_index=index, item={**item, "content": []})
            emit("content_part.added", **at, content_index=0, part={**item["content"][0], "text": ""})
            for piece in _pieces(reply.text or ""):
                emit("output_text.delta", **at, content_index=0, delta=piece, logprobs=[])
        else:
            emit("output_item.added", output_index=index, item={**item, "arguments": ""})
            for half in _halves(item["arguments"]):
                emit("function_call_arguments.delta", **at, delta=half)
        emit("output_item.done", output_index=index, item=item)
    emit(body["status"], response=body)
    return events[:-1], events[-1:]


def messages_body(call, reply):
    blocks = []
    if reply.reasoning or reply.signature:
        signature = reply.signature or f"sig-{call.number}"
        blocks.append({"type": "thinking", "thinking": reply.reasoning or "", "signature": signature})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    for id, use in _uses(call, reply):
        blocks.append({"type": "tool_use", "id": id, "name": use.name, "input": _object(use.text)})
    if blocks:
        blocks[-1].update(reply.extra)
    reasons = {
        "stop": "end_turn",
        "length": "max_tokens",
        "tool_calls": "tool_use",
        "content_filter": "refusal",
    }
    body = {"id": f"msg_{call.number}", "type": "message", "role": "assistant", "model": call.model}
    body |= {"content": blocks, "stop_reason": reasons.get(reply.finish, reply.finish), "stop_sequence": None}
    if tokens := reply.usage:
        body["usage"] = {
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.cache_write,
            "output_tokens_details": {"thinking_tokens": tokens.reasoning},
            **({} if tokens.cost is None else {"cost": tokens.cost}),
            **reply.usage_extra,
        }
    return body | reply.top


def _object(text):
    try:
        return json.loads(text)
    except ValueError:
        return {}


def messages_events(call, reply):
    body = messages_body(call, reply)
    opening = {**body, "content": [], "stop_reason": None}
    closing = {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"], "stop_sequence": None}}
    if "stop_details" in body:
        opening["stop_details"], closing["delta"]["stop_details"] = None, body["stop_details"]
    if reply.usage:
        opening["usage"] = {**body["usage"], "output_tokens": 1, "output_tokens_details": None}
        # The SDK's MessageDeltaUsage has no place for these, and a tool's uses are known only at the end.
        early = ("cache_creation", "service_tier", "speed", "inference_geo")
        opening["usage"].pop("server_tool_use", None)
        closing["usage"] = {k: v for k, v in body["usage"].items() if "input" not in k and k not in early}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    uses = iter(reply.tool_calls or [])
    for index, block in enumerate(body["content"]):
        if block["type"] == "thinking":
            start = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            start = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            start = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(next(uses).text)]
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return events, [closing, {"type": "message_stop"}]


BODIES = {"chat": chat_body, "responses": responses_body, "messages": messages_body}
EVENTS = {"chat": chat_events, "responses": responses_events, "messages": messages_events}


def frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: ".encode() + encode(event) + b"\n\n"


def encode(value):
    # A lone surrogate goes out as its JSON escape, as from a real server.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


_ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error(dialect, fault):
    """The status and body of a fault, in the wording of the dialect's own provider."""
    status, message, name = fault.code, fault.message, fault.code_name
    if dialect == "messages":
        if fault.kind == "overflow":
            message = "prompt is too long: 9000 tokens > 8192 maximum"
        elif fault.kind == "quota":
            status, message = 400, "Your credit balance is too low to access the API."
        kind = name or _ANTHROPIC_ERRORS.get(status, "api_error")
        return status, {"type": "error", "error": {"type": kind, "message": message}}
    if fault.kind == "overflow":
        name = "context_length_exceeded"
        message = "This model's maximum context length is 8192 tokens. However, you sent 9000 tokens."
    elif fault.kind == "quota":
        name, message = "insufficient_quota", "You exceeded your current quota."
    elif fault.kind == "error_in_200":
        name = status
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return status, {"error": {"message": message, "type": kind, "param": None, "code": name}}


def without_answer(call, reply):
    body = BODIES[call.dialect](call, reply)
    if call.dialect == "chat":
        body["choices"] = []
        return body, [body, "[DONE]"]
    if call.dialect == "responses":
        body["output"] = []
        return body, [{"type": "response.completed", "sequence_number": 0, "response": body}]
    body |= {"content": [], "stop_reason": None}
    return body, [{"type": "message_start", "message": body}, {"type": "message_stop"}]
