"""Puts a scan's prompts to its model: replays what is stored, asks again, and reads a long transcript in parts."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from vftui.clients.client import ModelClient
from vftui.clients.context import CallContext
from vftui.clients.gate import RunGate
from vftui.clients.replay.cache import ReplayCache
from vftui.clients.truncation import TruncationCheck
from vftui.core.calls import BLOCKED, SCAN, ModelCall, Request, Response
from vftui.core.messages import UserMessage
from vftui.core.text import Json, content_key, one_line
from vftui.dialects.base import Failure, FailureKind
from vftui.engine.scans.answers import read_answer
from vftui.engine.scans.config import SMALLEST_PART_CHARS, ScanConfig
from vftui.engine.scans.question import Answer, Question
from vftui.engine.scans.transcript import Transcript
from vftui.store.reader import RunReader
from vftui.store.scans import scan_calls
from vftui.store.scans.scan_calls import ScanRecorder, StoredCall, Subject
from vftui.store.writer import Writer

T = TypeVar("T")

_MOST_PARTS = 256
_REASON_CHARS = 400
_AGAIN = "\n\nReply with that JSON object alone, in your own words, and keep it short."


class NoAnswer(Exception):
    """The scan has failed for one transcript. `kind` is `unreadable`, `too_long`, `blocked` or `endpoint`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class TooLong(NoAnswer):
    """A prompt does not fit the scanner's context."""

    def __init__(self, message: str) -> None:
        super().__init__("too_long", message)


class ScanCaller(CallContext):
    """Makes the calls about one subject, and has those that earlier runs of the scan stored."""

    recorder: ScanRecorder

    def __init__(self, recorder: ScanRecorder, stored: list[StoredCall]) -> None:
        super().__init__(recorder, ReplayCache())
        self.stored = stored


class Scanner:
    """Puts one scan's prompts to its model, and reads the replies."""

    def __init__(
        self,
        name: str,
        config: ScanConfig,
        client: ModelClient,
        gate: RunGate,
        reader: RunReader,
        writer: Writer,
    ) -> None:
        self.callers: set[ScanCaller] = set()
        endpoint = client.endpoint
        # Hosted models need no limit, and some of their APIs refuse one in a schema.
        self.reason_chars = _REASON_CHARS if not endpoint.provider or endpoint.rules.is_self_hosted else None
        self._name, self._config, self._client, self._writer = name, config, client, writer
        self._reader, self._ids = reader, scan_calls.new_ids(reader)
        self._gate = gate
        self._takes_schemas = config.structured_output
        self._cut_from = math.inf
        """The size of the shortest prompt that the endpoint has cut. Unlike a refusal, a cut prompt is paid for."""

    @contextmanager
    def calling(self, subject: Subject, stored: list[StoredCall]) -> Iterator[ScanCaller]:
        caller = ScanCaller(ScanRecorder(self._writer, subject, self._ids), stored)
        self.callers.add(caller)
        try:
            yield caller
        finally:
            self.callers.remove(caller)

    async def answer(
        self, scan: str, rollout_id: int, question: Question, transcript: Transcript
    ) -> tuple[Answer, int]:
        """Ask about one transcript. Returns the answer and in how many parts it was read, or raises NoAnswer."""
        subject = Subject(scan, rollout_id, content_key([transcript.key, dict(question.choices)]))
        stored = scan_calls.stored_calls(self._reader, scan, subject.key, rollout_id)
        with self.calling(subject, stored) as caller:
            answers = await self._read_parts(caller, question, transcript)
            if not answers[1:]:
                return answers[0], 1
            prompt = question.prompt_to_combine(transcript, answers)
            cited = {each.message for each in answers if each.message}
            shown = f"{transcript.task}\n{transcript.outcome}"
            read = partial(read_answer, question=question, shown=shown, citable=cited)
            part = f"combined {content_key(answers)}"
            combined = await self.ask(caller, part, prompt, question.schema(self.reason_chars), read)
            return combined, len(answers)

    async def ask(
        self, caller: ScanCaller, part: str, prompt: str, schema: Json, read: Callable[[str], T]
    ) -> T:
        """Read a stored reply to this part, or else a new one. `read` raises ValueError to have it asked again."""
        for stored in caller.stored:
            if stored.part == part and stored.reply is not None:
                with suppress(ValueError):
                    return read_reply(stored.reply, stored.finish_reason, read)
        caller.recorder.part = part
        for tries in range(1 + self._config.verdict_retries):
            response = await self._call(caller, prompt + _AGAIN * bool(tries), schema)
            reply = response.message.content or ""
            try:
                return read_reply(reply, response.finish_reason, read)
            except ValueError as error:
                why = f"{one_line(str(error), 300)}. Its last reply: {one_line(reply)!r}"
        raise NoAnswer("unreadable", f"the scanner gave no readable answer: {why}")

    async def _read_parts(
        self, caller: ScanCaller, question: Question, transcript: Transcript
    ) -> list[Answer]:
        answers, waiting = list[Answer](), [transcript.whole]
        while waiting:
            part = waiting.pop()
            can_split = len(part) > SMALLEST_PART_CHARS
            if not (can_split and self._is_too_long(part, caller.stored)):
                try:
                    answers.append(await self._read_part(caller, question, transcript, part))
                    continue
                except TooLong as error:
                    if not can_split:
                        raise TooLong(f"not even {len(part)} characters of it fit: {error}") from None
            if len(transcript.whole) > _MOST_PARTS * len(part) // 2:
                raise TooLong(f"its {len(transcript.whole):,} characters would take over {_MOST_PARTS} parts")
            waiting += reversed(transcript.halves(part))
        return answers

    async def _read_part(
        self, caller: ScanCaller, question: Question, transcript: Transcript, part: range
    ) -> Answer:
        shown, citable = transcript.text(part), transcript.messages_in(part)
        if part != transcript.whole:
            shown += transcript.task
        read = partial(read_answer, question=question, shown=shown, citable=citable)
        prompt, schema = question.prompt(transcript, part), question.schema(self.reason_chars)
        return await self.ask(caller, _name_of(part), prompt, schema, read)

    def _is_too_long(self, part: range, stored: list[StoredCall]) -> bool:
        """Whether to split a part untried. What was paid for decides first, so that a resume takes the same parts."""
        own = [call for call in stored if call.part == _name_of(part)]
        if any(call.reply is not None for call in own):
            return False
        read = (call.part.partition("-") for call in stored if call.reply is not None)
        if any(end and int(start) >= part.start and int(end) <= part.stop for start, _, end in read):
            return True
        was_cut = any(call.error == FailureKind.UNUSABLE for call in own)
        return was_cut or len(part) > self._config.max_chars or len(part) >= self._cut_from

    async def _call(self, caller: ScanCaller, prompt: str, schema: Json) -> Response:
        try:
            if self._takes_schemas:
                try:
                    return await self._send(caller, prompt, schema)
                except Failure as failure:
                    may_be_the_schema = failure.kind in (FailureKind.REFUSED, FailureKind.MALFORMED)
                    if not may_be_the_schema or _overflows(failure):
                        raise
            # Refusals of a schema have no common wording, and the prompt describes the answer as well.
            response = await self._send(caller, prompt, None)
        except Failure as failure:
            if isinstance(failure, _CutPrompt) or _overflows(failure):
                raise TooLong(str(failure)) from None
            await self._client.refusals.gave_up(caller.eval_id, self._name, failure, SCAN)
            await self._gate.admit(caller)  # A refusal that stops the scan leaves its transcripts unfinished.
            raise NoAnswer("endpoint", str(failure)) from None
        self._takes_schemas = False
        return response

    async def _send(self, caller: ScanCaller, prompt: str, schema: Json | None) -> Response:
        client, endpoint = self._client, self._client.endpoint
        form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        request = Request(
            messages=[UserMessage(content=prompt)], settings={"response_format": form} if schema else {}
        )
        sampling = self._config.sampling.model_dump(exclude_none=True)
        outgoing = client.requests.write(request, sampling, bool(endpoint.stream), fixed_texts=())

        def check(response: Response) -> None:
            if (was_cut := TruncationCheck(endpoint).was_cut(prompt, response)) != "no":
                message = (
                    f"the endpoint seems to have cut the prompt. {endpoint.rules.context_advice}. "
                    "If it only miscounts, add --client.check_truncation false"
                )
                if was_cut == "yes":
                    self._cut_from = min(self._cut_from, len(prompt))
                raise _CutPrompt(FailureKind.UNUSABLE, message, usage=response.usage)

        answer = await client.call(caller, ModelCall(role=SCAN, label=self._name), outgoing, check=check)
        await caller.flush()
        return answer.response


class _CutPrompt(Failure):
    """Raised inside the metered call, so that the reply is stored as a failure."""


def read_reply(text: str, finish_reason: str | None, read: Callable[[str], T]) -> T:
    """Read a reply with `read`. Raises ValueError if it is worth asking for again, and NoAnswer if it is not."""
    if finish_reason == BLOCKED:
        raise NoAnswer("blocked", "the provider's filter blocked the call")
    if finish_reason == "length":
        raise ValueError("the reply was cut off by its output limit; raise --sampling.max_tokens")
    if not text.strip():
        raise ValueError(f"the reply is empty (finish reason: {finish_reason})")
    return read(text)


def _overflows(failure: Failure) -> bool:
    return failure.kind is FailureKind.OVERFLOW or failure.status == 413


def _name_of(part: range) -> str:
    return f"{part.start}-{part.stop}"
