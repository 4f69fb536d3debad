"""Classifies an endpoint's errors, which every server words in its own way, and writes errors in OpenAI's form."""

import math
import re
import time
from collections.abc import Mapping

from vftui.core.calls import Usage
from vftui.core.text import Json, from_json, one_line
from vftui.dialects.base import Failure, FailureKind
from vftui.dialects.fields import section, string

_MAX_MESSAGE = 1000
_MAX_SCANNED = 20_000

_OVERFLOW = (
    r"context[_ ]length[_ ]exceeded|maximum context length"
    r"|context_window_exceeded|exceed_context_size"
    r"|(prompt|input) is too long|prompt too long|maximum (prompt|model) length"
    r"|exceeds? (the )?(\w+'s )?(available |max |maximum )?context (window|size|length|limit)"
    r"|context (window|size|length|limit) (has been |is |was )?exceeded"
    r"|(longer|greater|larger) than the (\w+'s )?(maximum )?context"
    r"|input token count.{0,40}exceeds|input tokens exceed|exceeds the maximum number of tokens"
    r"|`inputs` tokens \+ `max_new_tokens`|`inputs` must have less than"
    r"|context length is only|context length of only|reduce the length of the (messages|input)"
)
_SPENT = (
    r"insufficient[_ ](quota|credits?|balance|funds)|credit balance is too low"
    r"|billing_error|billing_not_active"
    r"|billing_hard_limit|exceeded your current quota|exceeded_current_quota|(more|out of|purchase) credits"
    r"|(spend|spending|usage|credit|key) limits? (has been |was )?(reached|exceeded)|usage_limit_reached"
    r"|reached your (specified |monthly )?(\w+ ){0,2}(usage|spend|spending) limit"
    r"|budget (has been )?exceeded|budget_exceeded|credits are depleted"
)
_DAILY = r"per[-_ ]?day"
# Gemini words a rate limit as a spent quota; only the name of the limit tells them apart.
_BRIEF = r"per[-_ ]?(min|second)|retry in \d"
_BAD_KEY = r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key"
_BLOCKED = (
    r"content[_ ](policy|filter|management policy)|(bio|cyber|misalignment)_policy|responsibleaipolicy"
    r"|requires moderation|moderation_blocked|(was|been) flagged|violat.{0,30}usage (polic|guidelines)"
    r"|for safety reasons|safety_check|prohibited_content|content exists risk|data_inspection_failed"
    r"|blocked by .{0,30}(guardrail|filter|safety)|violated guardrail|guardrail_intervened"
)
# A filter that is down, and an account that is closed, say nothing of this prompt.
_NOT_A_BLOCK = (
    r"unavailable|timed out|filter(ing)? (service|error)"
    r"|(account|organi[sz]ation|key|access).{0,40}(deactivated|suspended|terminated|disabled|banned)"
)
# pydantic's errors quote the request, whose words must not be taken for the server's.
_QUOTED_INPUT = r"""['"]input['"]: ?['"\[{].*|input_value=.*"""
# Groq's codes, then the words of Ollama and llama.cpp.
_MALFORMED = (
    r"\b(tool_use_failed|output_parse_failed|json_validate_failed)\b|malformed_function_call"
    r"|error parsing tool call|failed to parse (tool call|input at pos)|output that does not match the expected"
)
_NO_SUCH_MODEL = (
    r"invalid[_ ]model\b|not a valid model|model not (exist|found)|model_not_found|model_decommissioned"
    r"|supported (api )?model names|enable-scale-out"
)
# OpenRouter holds credit for each call in flight.
_TOO_MANY_AT_ONCE = r"in[-_ ]flight"
TOO_LARGE = r"request too large for .{0,300}(tokens per|\(tpm\))"
"""One request is over the account's whole rate limit, so waiting will never let it through."""

_BY_STATUS = {
    401: FailureKind.AUTH,
    402: FailureKind.QUOTA,
    403: FailureKind.FORBIDDEN,
    429: FailureKind.RATE_LIMIT,
    **dict.fromkeys((404, 405), FailureKind.NOT_FOUND),
    **dict.fromkeys((408, 409, 424, 499), FailureKind.TRANSIENT),
    **dict.fromkeys((502, 503, 529), FailureKind.UNAVAILABLE),
}
_STATUS_BY_NAME = {
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "invalid_argument", "badrequesterror"), 400),
    **dict.fromkeys(("context_length_exceeded", "validation", "content_policy_violation"), 400),
    **dict.fromkeys(("data_residency_mismatch", "failed_to_download_image", "empty_image_file"), 400),
    **dict.fromkeys(
        ("invalid_image", "invalid_image_format", "invalid_image_url", "invalid_image_mode"), 400
    ),
    **dict.fromkeys(("invalid_base64_image", "unsupported_image_media_type", "image_file_not_found"), 400),
    **dict.fromkeys(("image_too_large", "image_too_small", "image_parse_error", "image_file_too_large"), 400),
    **dict.fromkeys(("authentication_error", "invalid_api_key", "unauthenticated"), 401),
    **dict.fromkeys(("billing_error", "insufficient_quota"), 402),
    **dict.fromkeys(("permission_error", "permission_denied"), 403),
    **dict.fromkeys(("not_found_error", "model_not_found", "not_found"), 404),
    "request_too_large": 413,
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "resource_exhausted", "slow_down"), 429),
    **dict.fromkeys(("api_error", "server_error"), 500),
    **dict.fromkeys(("unavailable", "server_is_overloaded", "overloaded"), 503),
    "timeout_error": 504,
    "overloaded_error": 529,
}


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """The meaning of a response that holds no answer, whatever its status."""
    try:
        parsed = from_json(body)
    except ValueError:
        parsed = None
    if isinstance(parsed, list) and parsed:
        parsed = parsed[0]
    text = body[:_MAX_SCANNED].decode(errors="replace")
    failure = error_in(parsed, status) if isinstance(parsed, dict) else _failure(status, _plain(text), text)
    if failure.kind is FailureKind.BLOCKED and not isinstance(parsed, dict):
        # A page from a company's proxy or a firewall. A provider's filter answers in JSON.
        failure.kind = _kind(status, "")
    asked = _retry_after({name.lower(): value for name, value in headers.items()})
    if asked is not None:
        failure.retry_after = asked
    return failure


def error_in(body: Json, status: int = 200, usage: Usage | None = None) -> Failure:
    """An error object as a Failure. Inside a 200 or a stream, its inner code stands for the status."""
    error = section(body, "error") or body
    said = (error.get("message"), body.get("error"), body.get("detail"), body.get("message"))
    message = next((text for text in said if text and isinstance(text, str)), "")
    message = message or _field_errors(body) or _shown(body)
    # OpenRouter puts the provider's own words here.
    if raw := string(section(error, "metadata").get("raw")):
        message = f"{message}: {raw}"
    names = [error.get("code"), error.get("status"), error.get("type"), body.get("error_type")]
    if status < 300:
        status = next(filter(None, map(_status_of, names)), status)
    details = [names, error.get("details"), section(error, "metadata").get("reason")]
    failure = _failure(status, message, f"{message[:_MAX_SCANNED]} {_shown(details)}")
    failure.body, failure.usage = body, usage
    return failure


def no_answer(why: str, usage: Usage | None = None) -> Failure:
    return Failure(FailureKind.TRANSIENT, why, usage=usage)


def _field_errors(body: Json) -> str:
    """pydantic's list of faults, as Mistral and other FastAPI servers send it."""
    faults = (section(body, "message") or body).get("detail")
    named = [
        f"{'.'.join(map(_shown, fault['loc'])).removeprefix('body.')}: {string(fault.get('msg'))}"
        for fault in (faults[:10] if isinstance(faults, list) else ())
        if isinstance(fault, dict) and isinstance(fault.get("loc"), list)
    ]
    return "; ".join(named)


def _shown(value: object) -> str:
    try:
        return str(value)[:_MAX_SCANNED]
    except RecursionError:
        return ""


def _status_of(name: object) -> int | None:
    if not isinstance(name, str | int):
        return None
    text = str(name).lower()
    return int(text) if re.fullmatch(r"[45][0-9][0-9]", text) else _STATUS_BY_NAME.get(text)


def _failure(status: int, message: str, evidence: str) -> Failure:
    evidence = re.sub(_QUOTED_INPUT, "", evidence.lower(), flags=re.DOTALL)
    message = one_line(message, _MAX_MESSAGE) or "the endpoint gave no reason"
    failure = Failure(_kind(status, evidence), message, status if status >= 300 else None)
    if wait := re.search(r"(?:try again|retry) in ([0-9]{1,6}(?:\.[0-9]+)?) ?(ms|s)", evidence):
        failure.retry_after = float(wait[1]) / (1000 if wait[2] == "ms" else 1)
    return failure


def _kind(status: int, evidence: str) -> FailureKind:
    # First, since such a message quotes the model, which may have written any of the words below.
    if status in (200, 400, 422, 500) and re.search(_MALFORMED, evidence):
        return FailureKind.MALFORMED
    if status == 401 or (status < 500 and re.search(_BAD_KEY, evidence)):
        return FailureKind.AUTH
    if status == 402 and re.search(_TOO_MANY_AT_ONCE, evidence):
        return FailureKind.RATE_LIMIT
    if status in (413, 429) and re.search(TOO_LARGE, evidence):
        return FailureKind.REFUSED
    if status < 500 and re.search(_SPENT, evidence):
        brief = re.search(_BRIEF, evidence) and not re.search(_DAILY, evidence)
        return FailureKind.RATE_LIMIT if status == 429 and brief else FailureKind.QUOTA
    if status not in (402, 429) and re.search(_OVERFLOW, evidence):
        return FailureKind.OVERFLOW
    may_be_blocked = status in (200, 400, 403, 422, 451)
    if may_be_blocked and re.search(_BLOCKED, evidence) and not re.search(_NOT_A_BLOCK, evidence):
        return FailureKind.BLOCKED
    if 300 <= status < 400 or (status in (400, 403) and re.search(_NO_SUCH_MODEL, evidence)):
        return FailureKind.NOT_FOUND
    return _BY_STATUS.get(status, FailureKind.REFUSED if 400 <= status < 500 else FailureKind.TRANSIENT)


def _plain(text: str) -> str:
    """A gateway's HTML page as its title, or as its first words."""
    if not text.lstrip().startswith("<"):
        return text
    title = re.search(r"<title[^<>]*>([^<]+)", text, re.IGNORECASE)
    return one_line(title[1] if title else re.sub(r"<[^<>]*>", " ", text))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if not (value := headers.get(name)):
            continue
        try:
            seconds = float(value) / per_second
        except ValueError:
            seconds = _seconds_until(value)
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def _seconds_until(date: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    try:
        moment = parsedate_tz(date)
        return mktime_tz(moment) - time.time() if moment else math.nan
    except (ValueError, OverflowError):
        return math.nan


_OPENAI_NAMES = {
    FailureKind.AUTH: ("invalid_request_error", "invalid_api_key"),
    FailureKind.FORBIDDEN: ("permission_error", None),
    FailureKind.QUOTA: ("insufficient_quota", "insufficient_quota"),
    FailureKind.NOT_FOUND: ("invalid_request_error", "not_found"),
    FailureKind.RATE_LIMIT: ("rate_limit_error", "rate_limit_exceeded"),
    FailureKind.OVERFLOW: ("invalid_request_error", "context_length_exceeded"),
    FailureKind.REFUSED: ("invalid_request_error", None),
}


def openai_error(failure: Failure) -> Json:
    kind, code = _OPENAI_NAMES.get(failure.kind, ("server_error", "server_error"))
    own = section(failure.body or {}, "error")
    message = failure.message
    if failure.kind is FailureKind.OVERFLOW:
        # litellm knows an overflow by these words, and Codex by the code.
        if "this model's maximum context length is" not in message.lower():
            message = f"This model's maximum context length is exceeded: {message}"
    else:
        kind, code = string(own.get("type")) or kind, string(own.get("code")) or code
    return {
        "error": {"message": message, "type": kind, "param": string(own.get("param")) or None, "code": code}
    }
