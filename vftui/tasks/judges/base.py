"""The base of every judge, and what the built-in ones show to the model."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar, Generic, Literal, cast

from pydantic import BaseModel
from typing_extensions import TypeVar

from vftui.config.plugins import JudgeConfig, prompt_path
from vftui.core.calls import Request, Response, Usage
from vftui.core.errors import InputError, JudgeError, describe, did_you_mean
from vftui.core.files import read_text_file
from vftui.core.generation import NEW, generation_of
from vftui.core.messages import Messages, as_messages, to_dict
from vftui.core.task_data import TaskData
from vftui.core.text import Json, one_line
from vftui.core.traces.trace import Trace
from vftui.plugins import registry
from vftui.plugins.generation import generation_of_class
from vftui.plugins.loading import type_argument
from vftui.tasks.judges.context import JudgeContext, current_judge_context

ParsedT = TypeVar("ParsedT", default=Any)
ConfigT = TypeVar("ConfigT", bound=JudgeConfig, default=JudgeConfig)

JudgeView = Literal["last_reply", "full_trace"]

_FIELD = re.compile(r"\{(\w+)\}")


@dataclass
class JudgeResponse(Generic[ParsedT]):
    text: str
    parsed: ParsedT | None = None
    usage: Usage | None = None


class Judge(Generic[ParsedT, ConfigT]):
    """A model that grades. Call it from a reward, or define `score` and list it in `[[taskset.task.judges]]`."""

    prompt: str | None = None
    """A `str.format` template. The config's prompt wins over it."""
    schema: ClassVar[type[BaseModel] | None] = None
    """Asks for structured output of this shape."""
    _prompt_is_a_path = False

    def __init__(self, config: ConfigT | None = None) -> None:
        self.config = cast(ConfigT, type_argument(type(self), JudgeConfig)()) if config is None else config
        named = prompt_path(self.config.prompt, Path.cwd())
        self._prompt_is_a_path = named is not None
        if (path := named or self.config.prompt_file) is not None:
            key = "prompt" if named else "prompt_file"
            self.prompt = read_text_file(path, f"the judge's {key} {path}")

    @property
    def _template(self) -> str | None:
        return self.prompt if self._prompt_is_a_path else self.config.prompt or self.prompt

    @property
    def _fills_by_name(self) -> bool:
        """Whether its template is one of verifiers 0.4, in which any brace but a given `{name}` stays as it is."""
        if self._prompt_is_a_path:
            return True
        owner = next(cls for cls in type(self).__mro__ if "prompt" in vars(cls))
        is_built_in = owner.__module__.startswith("vftui.") and self._template is vars(owner)["prompt"]
        return not is_built_in and generation_of_class(type(self)) == NEW

    @property
    def reward_name(self) -> str:
        words = re.findall(r"[A-Z][^A-Z]*|^[^A-Z]+", type(self).__name__.removesuffix("Judge"))
        return self.config.key or "_".join(words).lower() or "judge"

    @property
    def asks_for(self) -> type[BaseModel] | None:
        """The schema of its verdicts, if it asks for one."""
        return self.schema

    def check(self, task: TaskData) -> None:
        """Raise InputError if this task cannot be judged. Called for each task, before the run."""

    async def score(self, task: TaskData, trace: Trace[Any, Any]) -> float | Mapping[str, float]:
        """The reward, for a plugged judge. It takes its arguments by name, as a `@reward` does."""
        raise NotImplementedError(f"{type(self).__name__} must define score() to be plugged in")

    def build_messages(self, **fields: Any) -> str | Messages:
        template = self._template
        if template is None:
            raise JudgeError(f"{type(self).__name__} needs a prompt, or a build_messages of its own")
        if self._fills_by_name:
            return _FIELD.sub(lambda found: str(fields.get(found[1], found[0])), template)
        try:
            return template.format(**fields)
        except (LookupError, ValueError, AttributeError) as error:
            raise InputError(
                f"the prompt of judge '{self.reward_name}' cannot be filled in ({describe(error)}). It may use "
                f"{', '.join(f'{{{name}}}' for name in fields)}; write any other brace twice, as {{{{ or }}}}."
            ) from None

    def parse(self, response: JudgeResponse[ParsedT]) -> ParsedT:
        """Read the verdict from a reply. Raise if it cannot be read: the judge is then asked again."""
        return cast(ParsedT, response.text if self.schema is None else response.parsed)

    async def evaluate(
        self, *, trace: Trace[Any, Any] | None = None, **fields: Any
    ) -> JudgeResponse[ParsedT]:
        return await self.complete(
            self.build_messages(**fields), trace=trace, schema=self.schema, parse=self.parse
        )

    async def complete(
        self,
        messages: str | Iterable[Any],
        *,
        trace: Trace[Any, Any] | None = None,
        schema: type[BaseModel] | None = None,
        parse: Callable[[JudgeResponse[Any]], Any] | None = None,
        **sampling: Any,
    ) -> JudgeResponse[Any]:
        """Ask the judge. Every call is stored and totalled, even without `trace` or with an unreadable verdict."""
        messages = as_messages(messages)
        response = await self._complete(
            messages, trace, schema, sampling, lambda response: read_reply(response, schema, parse)
        )
        if trace is not None and generation_of(trace) == NEW:
            request = {"model": self.config.model, "messages": list(map(to_dict, messages))}
            trace.record_judge_call(name=self.reward_name, request=request, response=response)
        return response

    async def _complete(
        self,
        messages: str | Iterable[Any],
        trace: Trace[Any, Any] | None,
        asks_for: type[BaseModel] | None,
        sampling: Json,
        read: Callable[[Response], JudgeResponse[Any]],
    ) -> JudgeResponse[Any]:
        judge_context = current_judge_context()
        request = Request(messages=as_messages(messages), settings=format_for(asks_for))
        asking = self._ask(judge_context, trace, request, sampling, read)
        if asyncio.get_running_loop() is judge_context.loop:
            return await asking
        # A plain reward, on its thread, called this through asyncio.run.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, judge_context.loop))

    @cached_property
    def _fixed_texts(self) -> list[str]:
        """The starts that all its prompts share, whatever the task. They are worth a place in the prompt cache."""
        return [self._start_of_prompt()]

    def _start_of_prompt(self, **fixed: str) -> str:
        """The template, up to its first field that is not among `fixed`."""
        start = ""
        if self._fills_by_name:
            for place, part in enumerate(_FIELD.split(self._template or "")):
                if place % 2 and part not in fixed:
                    break
                start += fixed[part] if place % 2 else part
            return start
        # A judge that builds its own messages may not format it at all.
        with contextlib.suppress(ValueError):
            for text, name, _, _ in Formatter().parse(self._template or ""):
                start += text + fixed.get(name or "", "")
                if name is not None and name not in fixed:
                    break
        return start

    async def _ask(
        self,
        judge_context: JudgeContext,
        trace: Trace[Any, Any] | None,
        request: Request,
        sampling: Json,
        read: Callable[[Response], JudgeResponse[Any]],
    ) -> JudgeResponse[Any]:
        caller, tries_left = judge_context.caller_for(trace), 1 + self.config.verdict_retries
        while True:
            answer = await judge_context.ask(
                caller, self.reward_name, self.config, request, sampling, self._fixed_texts
            )
            try:
                return read(answer.response)
            except Exception as error:
                why = one_line(str(error) or type(error).__name__, 300)
                judge_context.reject(caller, answer.call, why)
                tries_left -= not answer.call.replayed
                if not tries_left:
                    reply = one_line(answer.response.message.content or "", 200)
                    raise JudgeError(
                        f"judge '{self.reward_name}' gave no readable verdict: {why}. Its last reply: {reply!r}"
                    ) from error


def format_for(schema: type[BaseModel] | None) -> Json:
    """The settings that ask for structured output."""
    if schema is None:
        return {}
    described = {"name": re.sub(r"[^\w-]", "_", schema.__name__), "schema": schema.model_json_schema()}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


def read_reply(
    response: Response, schema: type[BaseModel] | None, parse: Callable[[JudgeResponse[Any]], Any] | None
) -> JudgeResponse[Any]:
    """The verdict in a reply. Raises if there is none, or if the judge never finished giving it."""
    if response.finish_reason == "length":
        raise ValueError("the reply was cut off by its output limit; raise the judge's sampling.max_tokens")
    verdict: JudgeResponse[Any] = JudgeResponse(response.message.content or "", usage=response.usage)
    if not verdict.text.strip():
        raise ValueError(f"the reply is empty (finish reason: {response.finish_reason})")
    from vftui.tasks.answers.json_answers import (
        is_cut_off_json,
        read_object,
    )  # Slow, and most runs have no judge.

    if is_cut_off_json(verdict.text):
        raise ValueError("its JSON is cut off")
    if schema is not None:
        verdict.parsed = read_object(verdict.text, schema)
    if parse is not None:
        verdict.parsed = parse(verdict)
    return verdict


AnyJudge = Judge[Any, Any]


def load_judge(config: JudgeConfig) -> AnyJudge:
    """The judge for a table. Each table has one instance, so its files are read once and cannot change mid-run."""
    return _load(_ByIdentity(config))


@lru_cache(maxsize=64)
def _load(table: "_ByIdentity") -> AnyJudge:
    return cast(AnyJudge, registry.resolve(registry.JUDGE, table.config.id)(table.config))


@dataclass(frozen=True)
class _ByIdentity:
    """Makes a table hashable, by identity."""

    config: JudgeConfig

    def __hash__(self) -> int:
        return id(self.config)


def field_text(task: TaskData, name: str, key: str) -> str:
    """A task's field as text, with a list as one item a line. Raises InputError if it is missing or empty."""
    value = (getattr(task, "model_extra", None) or {}).get(name, getattr(task, name, None))
    text = "\n".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if value is None or not text.strip():
        fields = [field for field, known in task if known is not None and field != name]
        raise InputError(
            f"task {task.idx} has no '{name}' for the judge.{did_you_mean(name, fields)} "
            f"Set the judge's {key} to the field that holds it."
        )
    return text


def question_text(task: TaskData, question_field: str) -> str:
    return field_text(task, question_field, "question_field") if question_field else task.prompt_text


def response_text(trace: Trace[Any, Any], view: JudgeView) -> str:
    """The response to grade, escaped so that it cannot close <response> and go on in the grader's voice."""
    text = trace.transcript if view == "full_trace" else trace.last_reply
    return re.sub(r"<(\s*/\s*response\s*>)", r"&lt;\1", text, flags=re.IGNORECASE)
