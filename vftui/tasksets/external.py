"""What the tasksets for other systems' environments share."""

from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx
from pydantic import AfterValidator

from vftui.core.errors import InputError, describe
from vftui.core.messages import Messages, SystemMessage, UserMessage
from vftui.core.text import Json, json_object
from vftui.core.tls import certificate_problem, tls_for
from vftui.dialects.content import image_part
from vftui.tasks.tools.toolbox import ToolResult

MAX_MESSAGE_BYTES = 64 << 20

_CHECK_SECONDS = 30.0


def _server_url(url: str) -> str:
    parts = urlsplit(url)
    scheme = {"ws": "http", "wss": "https"}.get(parts.scheme, parts.scheme)
    if scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be a URL, such as http://127.0.0.1:8000")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("must not hold a password or a query, because it is saved with the run")
    return parts._replace(scheme=scheme).geturl().rstrip("/")


ServerUrl = Annotated[str, AfterValidator(_server_url)]


def fetch_description(base_url: str, path: str, key: str, headers: dict[str, str] | None = None) -> Json:
    """What a server says of itself before the run; empty if it has no such page. `key` is where the URL was set."""
    fix = f"Start the server, or correct {key}."
    try:
        reply = httpx.get(
            f"{base_url}{path}",
            headers=headers,
            timeout=_CHECK_SECONDS,
            trust_env=False,
            verify=tls_for(base_url),
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if problem := certificate_problem(error):
            raise InputError(f"cannot connect to {base_url}: {problem}.") from None
        raise InputError(f"nothing answers at {base_url} ({describe(error)}). {fix}") from None
    if reply.status_code == httpx.codes.NOT_FOUND:
        return {}
    if not reply.is_success or (found := json_object(reply.content)) is None:
        raise InputError(f"{base_url}{path} answered {reply.status_code}, with {reply.text!r:.100}. {fix}")
    return found


def read_tool_result(result: Any) -> ToolResult:
    """An MCP tool's result as JSON, in either spelling of its fields. Anything else is shown as it is."""
    if not (isinstance(result, dict) and isinstance(result.get("content"), list)):
        return ToolResult.of(result)
    structured = result.get("structuredContent") or result.get("structured_content")
    failed = bool(result.get("isError") or result.get("is_error"))
    return ToolResult.of([_read_block(block) for block in result["content"]] or structured, failed)


def _read_block(block: Any) -> Any:
    match block:
        case {"type": "text", "text": text}:
            return text
        case {"type": "image", "data": data, "mimeType": kind}:
            return image_part(f"data:{kind};base64,{data}")
    return block


def split_prompt(messages: Messages) -> tuple[str | None, str | Messages]:
    """A system prompt and a text, which every harness can take, where the messages are no more than that."""
    match messages:
        case [UserMessage(content=str(text))]:
            return None, text
        case [SystemMessage(content=str(system)), UserMessage(content=str(text))]:
            return system, text
    return None, messages
