"""Requests in the shapes that Codex and Claude Code send."""

PIXEL = "data:image/png;base64,iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"cmd": {"type": "string"}}}
CACHED = {"cache_control": {"type": "ephemeral"}}


def said(role, text, kind="input_text"):
    return {"type": "message", "id": f"msg_{role}", "role": role, "content": [{"type": kind, "text": text}]}


def function(name):
    return {"type": "function", "name": name, "description": "", "strict": False, "parameters": SCHEMA}


def codex():
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    return {
        "model": "gpt-5.5",
        "instructions": "You are Codex.",
        "input": [
            said("developer", "No sandbox."),
            said("user", "Fix it."),
            {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Look."}]}
            | {"content": None, "encrypted_content": "enc"},
            said("assistant", "Looking.", "output_text") | {"phase": "commentary"},
            {
                "type": "function_call",
                "name": "spawn",
                "namespace": "agents",
                "call_id": "a",
                "arguments": "{x",
            },
            {"type": "custom_tool_call", "name": "apply_patch", "call_id": "b", "input": "*** Begin"},
            {
                "type": "function_call_output",
                "call_id": "a",
                "output": [{"type": "input_image", "image_url": PIXEL}],
            },
            {"type": "custom_tool_call_output", "call_id": "b", "output": "secret"},
        ],
        "tools": [
            function("exec_command"),
            {"type": "custom", "name": "apply_patch", "description": "Edit.", "format": grammar},
            {
                "type": "namespace",
                "name": "agents",
                "description": "Subagents.",
                "tools": [function("spawn")],
            },
            {"type": "tool_search", "execution": "client", "description": "Find.", "parameters": SCHEMA},
            {"type": "web_search"},
        ],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "temperature": 1.0,
        "reasoning": {"effort": "high", "summary": "auto"},
        "store": False,
        "stream": True,
        "prompt_cache_key": "thread",
    }


def claude_code():
    picture = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="},
    }
    return {
        "model": "sonnet",
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.358.abc;"},
            {"type": "text", "text": "You are Claude Code.", **CACHED},
        ],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Fix it.", **CACHED}]},
            {"role": "system", "content": "Skills: none."},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Look.", "signature": "sig"},
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "Read", "input": {"path": "a.png"}},
                    {"type": "tool_use", "id": "b", "name": "Bash", "input": {"cmd": "ls"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": [picture]},
                    {"type": "tool_result", "tool_use_id": "b", "content": "secret", **CACHED},
                    {"type": "text", "text": "Go on."},
                ],
            },
            {"role": "system", "content": [], "output_config": {"effort": "low"}},
            {"role": "system", "content": [{"type": "text", "text": "Tokens left: 9."}]},
        ],
        "tools": [
            {"name": "Bash", "description": "Run.", "input_schema": SCHEMA},
            {"name": "Read", "description": "Read.", "input_schema": SCHEMA, "defer_loading": True},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "max_tokens": 32000,
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "output_config": {"effort": "high"},
        "metadata": {"user_id": "u"},
        "stream": True,
    }


def mini():
    call = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": '{"cmd": "ls"}'}}
    return {
        "model": "claude",
        "messages": [
            {"role": "system", "content": "You run commands."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PIXEL}}]},
            {"role": "assistant", "content": None, "reasoning_content": "Look.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "secret", **CACHED}]},
        ],
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "bash"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}},
        "stop": ["END"],
        "seed": 1,
        "max_completion_tokens": 50,
        "min_p": 0.1,
    }


REQUESTS = {"chat": mini, "responses": codex, "messages": claude_code}
