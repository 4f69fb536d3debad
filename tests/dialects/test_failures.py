import json
import time
from email.utils import formatdate

import pytest

from tests.dialects.support import (
    CHAT,
    MESSAGES,
    RESPONSES,
    assemble,
    each_dialect,
    framed,
    payloads,
    validate,
)
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.failures import classify


def error(message, **fields):
    return {"error": {"message": message, **fields}}


CASES = {
    "overflow": [
        (400, error("Your input exceeds the context window of this model.", code="context_length_exceeded")),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum")),
        (400, error("input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000")),
        (
            400,
            {
                "object": "error",
                "message": "This model's maximum context length is 4096 tokens.",
                "code": 400,
            },
        ),
        (400, error("The decoder prompt (length 5000) is longer than the maximum model length of 4096.")),
        (400, error("request (9000 tokens) is too big", type="exceed_context_size_error")),
        (500, error("Context size has been exceeded.")),
        (400, {"error": "the input length exceeds the context length"}),
        (
            400,
            [
                error(
                    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
                )
            ],
        ),
        (200, error("Provider returned error", code=400, metadata={"raw": "prompt is too long"})),
        (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."}),
    ],
    "quota": [
        (429, error("You exceeded your current quota, please check your plan.", code="insufficient_quota")),
        (400, error("Your credit balance is too low to access the Anthropic API.")),
        (400, error("You have reached your specified API usage limits.")),
        (402, error("This request requires more credits, or fewer max_tokens.")),
        (403, error("Key limit exceeded (total limit).")),
        (
            429,
            error("You exceeded your current quota. Retry in 3s.", details=[{"quotaId": "RequestsPerDay"}]),
        ),
        (200, error("No.", code=402)),
    ],
    "rate_limit": [
        (429, error("Rate limit reached on tokens per min. Add a payment method at /account/billing.")),
        (429, error("You exceeded your current quota.", details=[{"quotaId": "RequestsPerMinute"}])),
        (429, error("This would exceed your rate limit. Reduce the length of the messages.")),
        (200, error("Slow.", code="429")),
        (402, error("Not enough credit just now.", metadata={"reason": "in_flight_budget_exhausted"})),
        (200, {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow."}}),
    ],
    "auth": [(401, {"detail": "No."}), (400, error("API key not valid. Please pass a valid API key."))],
    "forbidden": [
        (403, error("This key has no access to the model.")),
        (403, error("Your account was suspended under our usage policies.")),
    ],
    "not_found": [
        (404, error("The model does not exist.")),
        (301, ""),
        (400, error("a/b is not a valid model ID")),
        (400, {"message": "Invalid model: x"}),
        (403, error("Restart vllm serve with --enable-scale-out to enable them.")),
    ],
    "refused": [
        (400, error("max_tokens is too large: 99999.")),
        (413, "Too large"),
        (422, {"detail": [{}]}),
        (429, error("Request too large for gpt-4o in organization x on tokens per min (TPM): Limit 30000.")),
        (200, error("The image is not valid.", code="invalid_image")),
        (
            400,
            error("1 validation error: {'msg': 'bad', 'input': 'error parsing tool call, content policy'}"),
        ),
        (200, error("Wrong region.", code="data_residency_mismatch")),
        (400, error("Invalid prompt: a variable is missing.", code="invalid_prompt")),
    ],
    "blocked": [
        (403, error("Your input was flagged.")),
        (400, error("The response was filtered.", code="content_filter")),
        (400, error("Invalid prompt: we've limited access to this content for safety reasons.")),
        (400, error("Output blocked by content filtering policy")),
        (400, error("Content Exists Risk")),
        (403, {"code": "permission-denied", "error": "Content violates usage guidelines."}),
        *((200, error("No.", code=f"{name}_policy")) for name in ("bio", "cyber")),
        *((200, error("No.", code=f"{name}_policy_violation")) for name in ("misalignment", "image_content")),
    ],
    "malformed": [
        (400, error("Failed to call a function.", code="tool_use_failed")),
        (200, error("Tool call validation failed: 'out of credits'", code="tool_use_failed")),
        (500, error("error parsing tool call: raw='the prompt is too long', err=invalid character")),
        (500, error("Failed to parse tool call arguments as JSON")),
    ],
    "unavailable": [
        (502, ""),
        (503, error("Loading model")),
        (200, error("Overloaded", type="overloaded_error")),
    ],
    "transient": [
        (200, error("The content filter service is unavailable.")),
        (500, None),
        (504, ""),
        (408, ""),
        (200, {"error": "Oops"}),
        (200, []),
    ],
}


@pytest.mark.parametrize("kind", CASES)
def test_each_server_s_error_has_its_kind(kind):
    found = [classify(status, {}, json.dumps(body).encode()).kind for status, body in CASES[kind]]
    assert found == [kind] * len(found)


def test_retry_after_is_read_in_each_form():
    def wait(headers, body=b""):
        return classify(429, headers, body).retry_after

    assert wait({"Retry-After": "7"}) == 7
    assert wait({"retry-after": "7", "retry-after-ms": "250"}) == 0.25
    assert wait({"Retry-After": formatdate(time.time() + 3600, usegmt=True)}) == pytest.approx(3600, abs=120)
    assert wait({"Retry-After": formatdate(0, usegmt=True)}) == 0
    assert wait({}, b"Please try again in 20ms.") == 0.02
    assert [wait({"Retry-After": junk}) for junk in ("soon", "nan", "inf", "")] == [None] * 4


def test_an_html_page_is_shortened():
    page = b"<html><head><title>502 Bad Gateway</title></head>" + b"<p>x</p>" * 9999
    assert str(classify(502, {}, page)) == "HTTP 502: 502 Bad Gateway"


@each_dialect
@pytest.mark.parametrize("kind", ["overflow", "quota", "rate_limit", "auth", "refused", "transient"])
def test_a_written_error_reads_back_as_its_kind(dialect, kind):
    failure = Failure(FailureKind(kind), "Why")
    with pytest.raises(Failure, match="Why") as in_body:
        dialect.read_response(dialect.write_error(failure))
    with pytest.raises(Failure, match="Why") as in_stream:
        assemble(dialect, dialect.write_stream_error(failure))
    assert in_body.value.kind == in_stream.value.kind == kind


def test_errors_fit_the_sdk_types():
    from anthropic.types import ErrorResponse
    from openai.types import ErrorObject

    for kind in FailureKind:
        failure = Failure(kind, "Why")
        ErrorResponse.model_validate(MESSAGES.write_error(failure))
        ErrorObject.model_validate(CHAT.write_error(failure)["error"])
        first, second = payloads(RESPONSES.write_stream_error(failure))
        validate(RESPONSES, "event", first)
        # Codex knows these two by codes that the SDK's list lacks.
        codes = {"overflow": "context_length_exceeded", "quota": "insufficient_quota"}
        if kind in codes:
            assert second["response"]["error"]["code"] == codes[kind]
        else:
            validate(RESPONSES, "event", second)


def test_an_overflow_is_worded_for_each_dialect_s_agents():
    failure = classify(400, {}, b'{"error": "the input length exceeds the context length"}')
    assert MESSAGES.write_error(failure)["error"]["message"].startswith("prompt is too long")
    assert CHAT.write_error(failure)["error"]["message"].startswith("This model's maximum context length is")


def test_a_200_without_an_answer_keeps_its_usage():
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    for choices in ([], [{"message": {"content": "Hal"}, "finish_reason": "error"}]):
        body = {"choices": choices, **usage}
        for version in (json.dumps(body).encode(), framed([body, "[DONE]"])):
            with pytest.raises(Failure) as raised:
                CHAT.read_response(assemble(CHAT, version))
            assert (raised.value.kind, raised.value.usage.total_tokens) == ("transient", 6)


def test_a_firewalls_page_is_not_a_providers_block():
    page = b"<html><title>Blocked by the company's content filter</title></html>"
    assert classify(403, {}, page).kind == "forbidden"
