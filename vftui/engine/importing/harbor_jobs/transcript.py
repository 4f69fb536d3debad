"""Turns a trial's ATIF trajectories into one graph of messages, with a call for each of the model's replies."""

import base64
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from vftui.core.calls import ModelCall
from vftui.core.errors import InputError
from vftui.core.messages import (
    AssistantMessage,
    ContentPart,
    ImageUrlContentPart,
    ImageUrlSource,
    Message,
    MessageContent,
    SystemMessage,
    TextContentPart,
    Tool,
    ToolCall,
    ToolMessage,
    UserMessage,
    text_of,
)
from vftui.core.text import digest, one_line, to_json, to_json_text
from vftui.core.traces.graph import MessageNode
from vftui.core.traces.trace import LogEntry
from vftui.engine.importing.harbor_jobs.atif import Call, Content, Media, Part, Reference, Step, Trajectory
from vftui.engine.importing.harbor_jobs.files import MAX_MEGABYTES, Folder
from vftui.engine.importing.harbor_jobs.usage import usage_of_step

TRAJECTORY = "trajectory.json"

_MAX_IMAGE_MEGABYTES = 20
_DEEPEST_SUBAGENT = 32
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IN_THE_CONTAINER = "/logs/agent/"
_NOT_A_MODEL = "<synthetic>"
"""The model that Claude Code names for a message of its own, such as one about a failed call."""


@dataclass(frozen=True, slots=True)
class _Place:
    """Where a trajectory is, and whose it is."""

    folder: Folder
    file: str
    label: str | None = None
    depth: int = 0

    def beside(self, path: str) -> str:
        """The name within the folder of a file that the trajectory refers to."""
        if path.startswith(_IN_THE_CONTAINER):
            return path.removeprefix(_IN_THE_CONTAINER)
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.file), path))

    def below(self, label: str, file: str | None = None) -> "_Place":
        return _Place(self.folder, file or self.file, label, self.depth + 1)


class Transcript:
    """Gathers one trial's messages, calls and logs. What cannot be read is skipped, and listed in `problems`."""

    def __init__(self) -> None:
        self.nodes: list[MessageNode] = []
        self.calls: list[ModelCall] = []
        self.logs: list[LogEntry] = []
        self.problems: list[str] = []
        self._known: dict[tuple[int | None, bytes], int] = {}
        self._files: set[Path] = set()
        self._bytes_left = MAX_MEGABYTES << 20

    def read(self, folder: Folder) -> None:
        """Add the trajectory in an agent's folder, with all that it refers to."""
        if folder.has(TRAJECTORY):
            self._read(_Place(folder, TRAJECTORY))

    def _read(self, place: _Place) -> None:
        """Add a file and its continuations. Each holds the whole context of its own replies."""
        while True:
            try:
                if (path := place.folder.find(place.file)[0]) in self._files:
                    return
                self._files.add(path)
                self._count_bytes(place.folder, place.file)
                trajectory = place.folder.model(place.file, Trajectory)
            except InputError as error:
                self.problems.append(str(error))
                return
            self._add(trajectory, place)
            if not (following := trajectory.continued_trajectory_ref):
                return
            place = _Place(place.folder, place.beside(following), place.label, place.depth)

    def _count_bytes(self, folder: Folder, name: str) -> None:
        if (size := folder.find(name)[1]) > self._bytes_left:
            raise InputError(f"{folder.shown(name)} is past the {MAX_MEGABYTES} MB that are read of a trial.")
        self._bytes_left -= size

    def _add(self, trajectory: Trajectory, place: _Place) -> None:
        embedded = list(trajectory.subagent_trajectories or ())
        tools = _tools(trajectory)
        last: dict[str | None, int | None] = {}
        for step in trajectory.steps:
            extra = step.extra or {}
            # Claude Code's subagents are steps among the main agent's.
            speaker = str(extra.get("agent_id")) if extra.get("is_sidechain") is True else None
            own = place.below("subagent") if speaker else place
            change = extra.get("context_management")
            if step.source == "system" and isinstance(change, dict):
                self._note_change(step, own)
                if change.get("boundary") == "replace":
                    last[speaker] = None
                parent = last.get(speaker)
            else:
                model = step.model_name or trajectory.agent.model_name or ""
                parent = self._add_message(step, last.get(speaker), own, model, tools)
            for result in step.observation.results if step.observation else ():
                for reference in result.subagent_trajectory_ref or ():
                    self._follow(reference, embedded, own, "compaction" if change else "subagent")
                if result.source_call_id is not None:
                    content = self._content(result.content, own)
                    answer = ToolMessage(tool_call_id=result.source_call_id, content=content)
                    parent = self._node(answer, parent, step, own)
                elif result.content:
                    told = UserMessage(content=self._content(result.content, own))
                    parent = self._node(told, parent, step, own)
            last[speaker] = parent
        for subagent in embedded:
            self._add_subagent(subagent, place.below("subagent"))

    def _note_change(self, step: Step, place: _Place) -> None:
        """Log a step in which the agent's program says that it changed the context. The model never saw it."""
        if text := text_of(self._content(step.message, place)):
            self.logs.append(LogEntry(_time_of(step), "context", text))

    def _follow(self, reference: Reference, embedded: list[Trajectory], place: _Place, label: str) -> None:
        name, path = reference.trajectory_id, reference.trajectory_path
        found = next((at for at, each in enumerate(embedded) if name and each.trajectory_id == name), None)
        if found is not None:
            self._add_subagent(embedded.pop(found), place.below(label))
        elif path and self._fits(below := place.below(label, place.beside(path))):
            self._read(below)

    def _add_subagent(self, subagent: Trajectory, place: _Place) -> None:
        if self._fits(place):
            self._add(subagent, place)

    def _fits(self, place: _Place) -> bool:
        if place.depth > _DEEPEST_SUBAGENT:
            self.problems.append(
                f"{place.folder.shown(place.file)} has subagents more than {_DEEPEST_SUBAGENT} levels deep."
            )
        return place.depth <= _DEEPEST_SUBAGENT

    def _add_message(
        self, step: Step, parent: int | None, place: _Place, model: str, tools: list[Tool] | None
    ) -> int:
        if step.source != "agent":
            kind = UserMessage if step.source == "user" else SystemMessage
            return self._node(kind(content=self._content(step.message, place)), parent, step, place)
        text = step.message if not isinstance(step.message, list) else "\n".join(map(_as_text, step.message))
        reply = AssistantMessage(
            content=text or None,
            reasoning_content=step.reasoning_content,
            tool_calls=[_tool_call(call) for call in step.tool_calls or ()] or None,
        )
        count = len(self.nodes)
        node = self._node(reply, parent, step, place)
        if node == count and not (
            step.is_copied_context or step.llm_call_count == 0 or model == _NOT_A_MODEL
        ):
            self.nodes[node].sampled = True
            usage = usage_of_step(step.metrics)
            self.calls.append(
                ModelCall(
                    label=place.label, model=model, tools=tools, prompt_node=parent, node=node, usage=usage
                )
            )
        return node

    def _node(self, message: Message, parent: int | None, step: Step, place: _Place) -> int:
        """Add a message and return its node, or the node of the earlier message that it repeats.

        It repeats one if it is marked as copied, or has the same time, as when a step resumes a session.
        """
        key, time = (parent, digest(to_json(message))), _time_of(step)
        known = self._known.get(key)
        if known is not None and (step.is_copied_context or (time and self.nodes[known].timestamp == time)):
            return known
        self._known[key] = len(self.nodes)
        self.nodes.append(MessageNode(parent=parent, message=message, timestamp=time, label=place.label))
        return len(self.nodes) - 1

    def _content(self, content: Content, place: _Place) -> MessageContent:
        if not isinstance(content, list):
            return content or ""
        return [self._part(part, place) for part in content]

    def _part(self, part: Part, place: _Place) -> ContentPart:
        if part.type == "image" and part.source:
            try:
                return ImageUrlContentPart(image_url=ImageUrlSource(url=self._image(part.source, place)))
            except InputError as error:
                self.problems.append(str(error))
        return TextContentPart(text=_as_text(part))

    def _image(self, source: Media, place: _Place) -> str:
        if source.path.startswith(("https://", "http://", "data:image/")):
            return source.path
        name = place.beside(source.path)
        if source.media_type not in _IMAGE_TYPES:
            raise InputError(f"{place.folder.shown(name)} is not a PNG, JPEG, GIF or WebP image.")
        self._count_bytes(place.folder, name)
        data = base64.b64encode(place.folder.read(name, _MAX_IMAGE_MEGABYTES))
        return f"data:{source.media_type};base64,{data.decode()}"


def _time_of(step: Step) -> float:
    return step.timestamp.timestamp() if step.timestamp else 0.0


def _as_text(part: Part) -> str:
    if part.source is None:
        return part.text or ""
    return f"[{one_line(part.type)}: {one_line(part.source.path)}]"


def _tool_call(call: Call) -> ToolCall:
    written = (call.extra or {}).get("raw_arguments") if not call.arguments else call.arguments
    arguments = written if isinstance(written, str) else to_json_text(call.arguments or {})
    return ToolCall(id=call.tool_call_id, name=call.function_name, arguments=arguments)


def _tools(trajectory: Trajectory) -> list[Tool] | None:
    tools = []
    for definition in trajectory.agent.tool_definitions or ():
        if isinstance(function := definition.get("function", definition), dict):
            with suppress(ValidationError):  # A provider's own tool has no name or schema to show.
                tools.append(Tool(**{key: function[key] for key in Tool.model_fields if function.get(key)}))
    return tools or None
