"""`user-sim`: a model plays a user who wants what the task's prompt asks for, and talks with the assistant."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator

from vftui.config.env import AgentConfig, EnvConfig
from vftui.core.errors import EnvError, InputError
from vftui.core.messages import ImageUrlContentPart
from vftui.core.task_data import TaskData
from vftui.core.traces.episode import Episode
from vftui.core.traces.trace import TraceTask
from vftui.envs.agents import Agents, Interaction
from vftui.envs.base import Env
from vftui.tasks.task import AnyTask, Task, system_prompt_of, with_system_prompt

_PERSONA = """\
You play a person who has come to an AI assistant for help. The assistant knows nothing of your need, which is this:

{scenario}

Write only that person's messages, briefly and as a person would type them. Begin by saying what you want. \
Give further details when the assistant asks for them, and invent none. Never do the work yourself, and never \
answer in the assistant's place. If the answer must have a certain form, ask for it in that form.

When you have what you came for, or it is clear that you will not get it, end the conversation: write {done} and \
nothing more."""

_GREETING = "Hi, what can I do for you?"


class UserSimEnvConfig(EnvConfig):
    assistant: AgentConfig = AgentConfig()
    user: AgentConfig = AgentConfig.model_validate({"harness": {"id": "null"}, "max_turns": 8})
    persona: str = _PERSONA
    """The user's system prompt, in which `{scenario}` is the task's prompt and `{done}` the marker."""
    done_marker: Annotated[str, Field(min_length=1)] = "###DONE###"

    @field_validator("persona")
    @classmethod
    def _has_the_scenario(cls, persona: str) -> str:
        if "{scenario}" not in persona:
            raise ValueError("should have {scenario} in it, or no agent would be told the task")
        return persona


class UserSimEnv(Env[UserSimEnvConfig]):
    """Relays messages between a model that plays the user and the assistant.

    Only the user sees the task's prompt. The assistant is scored by the task, and the user is not.
    """

    INTERACTS_WITH = ("assistant", "user")

    def check(self, task: AnyTask) -> None:
        data, name = task.data, task.data.name or task.data.idx
        if task.user:
            raise InputError(f"{type(task).__name__} has a simulated user of its own. Remove env.id.")
        if not _scenario(task):
            raise InputError(f"task {name} has no prompt, which user-sim would tell its user. Give it one.")
        contents = [message.content for message in data.prompt] if isinstance(data.prompt, list) else []
        if any(isinstance(part, ImageUrlContentPart) for parts in contents for part in parts or ()):
            raise InputError(f"task {name} has an image, which the user of user-sim could not pass on.")

    async def setup(self, agents: Agents) -> None:
        agents.user.trainable = False

    async def run(self, task: AnyTask, agents: Agents) -> None:
        fields = {"{scenario}": _scenario(task), "{done}": self.config.done_marker}
        persona = re.sub(r"\{(scenario|done)\}", lambda found: fields[found[0]], self.config.persona)
        users_task: AnyTask = Task(TaskData(idx=task.data.idx, system_prompt=persona))
        hidden = task.with_data(prompt=None, system_prompt=system_prompt_of(task.data) or None)
        # Taken as the run begins, since the trace holds a copy while its harness works.
        recorded: list[TraceTask[Any]] = []
        async with (
            agents.user.interaction(users_task) as user,
            agents.assistant.interaction(
                hidden, on_trace=lambda trace: recorded.append(trace.task)
            ) as assistant,
        ):
            await self._relay(user, assistant)
            hidden.data = recorded[0].data = task.data  # A judge needs the question.

    async def finalize(self, task: AnyTask, episode: Episode[Any, Any]) -> None:
        [user], [assistant] = episode.by_agent["user"], episode.by_agent["assistant"]
        assistant.record_metric("user_turns", user.num_turns)

    async def _relay(self, user: Interaction, assistant: Interaction) -> None:
        said, _ = self._read((await user.turn(_GREETING)).last_reply)
        if not said:  # The assistant would get a 0 for what the user's model failed to do.
            raise EnvError("the user ended the conversation before it had asked for anything")
        while not (answer := await assistant.turn(said)).terminated:
            said, is_done = self._read((await user.turn(answer.last_reply or "[no answer]")).last_reply)
            if is_done or not said:
                return

    def _read(self, reply: str) -> tuple[str, bool]:
        """A user's words without the marker, and whether they end with it. Models put thanks before it."""
        marker = re.escape(self.config.done_marker)
        said, found = re.subn(rf"(?<![*_`\"'])[*_`\"']*{marker}[\s*_`\"'.!]*$", "", reply)
        return said.strip(), bool(found)


def _scenario(task: AnyTask) -> str:
    data: TaskData = with_system_prompt(task, "").data
    return data.prompt_text.strip()
