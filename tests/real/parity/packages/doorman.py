"""Stops and interceptors on requests and responses, and the gate before a tool call. A task's prompt names its case."""

import verifiers.v1 as vf


class Opened(vf.State):
    doors: list[str] = []


class Doors(vf.Toolset[vf.ToolsetConfig, Opened]):
    TOOL_PREFIX = None

    @vf.tool
    def unlock(self, door: str) -> str:
        """Open a door, and say what is behind it."""
        self.state.doors = [*self.state.doors, door]
        return {"cellar": "a secret stair", "attic": "a ghost"}.get(door, "nothing")


def door_asked_for(request: vf.Request) -> str:
    """The arguments of the call that the request's last message answers."""
    last = request.messages[-1]
    calls = [call for each in request.messages if each.role == "assistant" for call in each.tool_calls or ()]
    return next((call.arguments for call in calls if call.id == getattr(last, "tool_call_id", None)), "")


class DoormanTask(vf.Task[vf.TaskData, Opened]):
    @classmethod
    def toolsets(cls, config):
        return [Doors(vf.ToolsetConfig())]

    @vf.stop
    def rude(self, response: vf.Response) -> bool:
        return "fool" in (response.message.content or "")

    @vf.stop
    async def haunted(self, request: vf.Request, trace: vf.Trace) -> bool:
        return request.messages[-1].content == "a ghost" and trace.num_turns > 0

    @vf.stop
    def alarm(self, request: vf.Request) -> bool:
        return "armoury" in door_asked_for(request)

    @vf.intercept
    def keep_shut(self, request: vf.Request) -> vf.Request | None:
        if "vault" not in door_asked_for(request):
            return None
        request.messages[-1].content = "You may not."
        return request

    @vf.intercept
    async def redact(self, request: vf.Request) -> vf.Request | None:
        last = request.messages[-1]
        if "secret" not in last.content:
            return None
        hidden = last.model_copy(update={"content": last.content.replace("secret", "***")})
        return request.model_copy(update={"messages": [*request.messages[:-1], hidden]})

    @vf.intercept
    def hush(self, response: vf.Response) -> vf.Response | None:
        text = response.message.content or ""
        if not text.isupper():
            return None
        return response.model_copy(update={"message": vf.AssistantMessage(content=text.lower())})

    @vf.reward
    async def opened(self, trace: vf.Trace) -> float:
        return len(trace.state.doors)

    @vf.metric
    async def records(self, trace: vf.Trace) -> dict[str, float]:
        handlers = [each.handler for each in (*trace.request_rewrites, *trace.response_rewrites)]
        return {
            "place": self.data.idx,
            "turns": trace.num_turns,
            "shouted": trace.last_reply.isupper(),
            **{name: handlers.count(name) for name in ("keep_shut", "redact", "hush")},
        }


class DoormanConfig(vf.TasksetConfig):
    prompts: list[str] = []


class DoormanTaskset(vf.Taskset[DoormanTask, DoormanConfig]):
    def load(self):
        return [DoormanTask(vf.TaskData(prompt=prompt), self.config.task) for prompt in self.config.prompts]


__all__ = ["DoormanTaskset"]

if __name__ == "__main__":
    Doors.run()
