"""One run with each shape of trace that ATIF must hold."""

import base64

import vftui as vf
from tests.endpoint import Reply, Tokens, ToolUse
from tests.in_process import Answered, run_in_process

PIXEL = base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=")
IMAGE = {
    "type": "image_url",
    "image_url": {"url": f"data:image/gif;base64,{base64.b64encode(PIXEL).decode()}"},
}
SHAPES = ("straight", "tools", "images", "branched", "failed")


def script(call):
    if call.last == "tools":
        uses = [ToolUse("add", {"a": 1}, id="good"), ToolUse("add", '{"a": ', id="broken")]
        return Reply(tool_calls=uses, reasoning="Hmm.")
    return Reply(f"After {call.last}.", usage=Tokens(input=100, output=10, cache_read=5))


class Shaped(Answered):
    async def setup(self, task):
        if task.prompt == "failed":
            raise vf.TaskError("no setup today")


def user(content):
    return {"role": "user", "content": content}


async def agent(ctx, trace):
    shape = trace.task.data.prompt
    linked = {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}
    content = [{"type": "text", "text": shape}, IMAGE, linked] if shape == "images" else shape
    messages = [{"role": "system", "content": "Be brief."}, user(content)]
    messages.append((await ctx.chat(messages, [vf.Tool(name="add")])).message)
    if shape == "tools":
        results = [("broken", "bad arguments"), ("good", [IMAGE]), ("unasked", "stray")]
        await ctx.chat([*messages, *({"role": "tool", "tool_call_id": i, "content": c} for i, c in results)])
    if shape == "branched":
        await ctx.openai.chat.completions.create(
            model="m", messages=[user("a side job")], extra_headers={"x-openai-subagent": "review"}
        )
        await ctx.chat([*messages, user("one way")])
        await ctx.chat([*messages, user("another way")])


async def run_every_shape(folder, endpoint):
    endpoint.script = script
    return await run_in_process(folder, endpoint, agent, task=Shaped, prompts=SHAPES)
