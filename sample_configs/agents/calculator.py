"""An agent with one tool. It knows nothing of vftui: it reads stdin and the usual OpenAI variables."""

import json
import operator
import os
import sys
import urllib.request

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
CALCULATE = {
    "name": "calculate",
    "description": "Add, subtract or multiply two whole numbers.",
    "parameters": {
        "type": "object",
        "properties": {
            "left": {"type": "integer"},
            "operator": {"type": "string", "enum": list(OPERATORS)},
            "right": {"type": "integer"},
        },
        "required": ["left", "operator", "right"],
    },
}


def ask(messages):
    tools = [{"type": "function", "function": CALCULATE}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["VFTUI_MODEL"], "messages": messages, "tools": tools}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def calculate(arguments):
    try:
        given = json.loads(arguments)
        return str(OPERATORS[given["operator"]](int(given["left"]), int(given["right"])))
    except (ValueError, KeyError, TypeError) as error:
        return f"Bad arguments: {error!r}"


messages = [{"role": "user", "content": sys.stdin.read()}]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        result = calculate(call["function"]["arguments"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
