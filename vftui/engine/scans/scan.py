"""One scan of a run, from its checks to its results. Running it again goes on from where it ended."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool, check_endpoint, require_price
from vftui.config.endpoint import Endpoint
from vftui.core.aio import end_tasks, in_thread
from vftui.core.calls import Spend
from vftui.core.errors import InputError, StoreError
from vftui.core.text import content_key, one_line
from vftui.dialects.settings import LIMITS
from vftui.engine.engine import StopOnStoreFailure
from vftui.engine.scans.config import ScanConfig, check_name, scanner_endpoint
from vftui.engine.scans.failures import FAILURES, propose_kinds, stored_kinds
from vftui.engine.scans.question import Question
from vftui.engine.scans.results import Failed, ScanCounts, ScanResult, answer_groups
from vftui.engine.scans.scanner import NoAnswer, Scanner
from vftui.engine.scans.transcript import Transcript
from vftui.store import annotations
from vftui.store.annotations import Annotation
from vftui.store.filtering import filters
from vftui.store.filtering.fields import Fields
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.scans import scan_answers, scan_calls
from vftui.store.writer import Writer, open_writer

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class ScanSpec:
    """The scan that a user has asked for."""

    folder: RunFolder
    name: str
    question: Question
    config: ScanConfig
    where: str = ""
    replaces: bool = False
    """Whether to take back the answers that another question or model gave under this name."""


class Scan:
    """One scan of a run. Making it checks it, and raises InputError before anything is written or paid for."""

    def __init__(self, spec: ScanSpec, report: Callable[[str], None] = lambda text: None) -> None:
        """`report` hears what is being prepared, such as a local model."""
        self.spec, self._report = spec, report
        self.gate = RunGate(spec.config.max_cost_usd)
        self._question, self._sorts_failures = spec.question, spec.question is FAILURES
        self._where = f"is:failed turns>0 {spec.where}".strip() if self._sorts_failures else spec.where
        with RunReader(RunFolder(spec.folder.path)) as whole:
            check_name(spec.name, Fields(whole, whole.info()))
        with RunReader(spec.folder) as reader:
            self.run_info = reader.info()
            self._chosen = filters.select(Fields(reader, self.run_info), filters.parse(self._where))
            self.total, self.not_ended = scan_answers.count_chosen(reader, self._chosen)
            self.endpoint = scanner_endpoint(spec.config, self.run_info)
            self._key = _key_of(spec, self.endpoint)
            self._check_earlier_answers(reader)
        if spec.config.max_cost_usd is not None:
            require_price(
                self.endpoint,
                "Give --client.price.input and --client.price.output, in US dollars a million tokens.",
                budget="--max-cost-usd",
            )
        check_endpoint(self.endpoint, spec.config.max_cost_usd)
        report("checking the run's database")
        with RunReader(spec.folder) as reader:
            reader.check_whole()
        self.done = self.done_before = 0
        """The rollouts that have been dealt with, and those of them that had an answer at the start."""
        self._counts: Counter[str] = Counter()
        self._failed: dict[str, Failed] = {}
        self._scanner: Scanner | None = None
        self.heeds_the_gate = False
        """Until it does, it may be waiting for the database, and only cancelling it will stop it."""

    @property
    def has_begun(self) -> bool:
        return self._scanner is not None

    @property
    def failed(self) -> int:
        return sum(each.count for each in self._failed.values())

    @property
    def waiting(self) -> list[str]:
        """What each call that is held back waits for."""
        return (
            [note for each in self._scanner.callers if (note := each.recorder.note)] if self._scanner else []
        )

    def spend(self, reader: RunReader) -> Spend:
        return scan_calls.spend(reader, scan=self._key)

    async def run(self) -> ScanResult:
        folder = self.spec.folder
        async with AsyncExitStack() as stack:
            stack.enter_context(folder.scanned())
            await in_thread(lambda: scan_calls.prepare(folder))
            owner = StopOnStoreFailure(self.gate)
            writer = await stack.enter_async_context(open_writer(folder.database, owner=owner))
            reader = stack.enter_context(RunReader(folder))
            if self._check_earlier_answers(reader):  # Again, since another scan may have ended meanwhile.
                own = self._own_key(reader)
                await writer.transact(scan_answers.take_back_others(self.spec.name, own, time.time()))
            clients = ClientPool(self.gate, self._report)
            stack.push_async_callback(clients.close)
            try:
                await self._until_stopped(asyncio.create_task(self._work(clients, reader, writer)), writer)
                await writer.transact()
            except StoreError as error:
                owner.store_failed(error)
            return self._result(reader)

    def _check_earlier_answers(self, reader: RunReader) -> bool:
        """Whether the name has answers of another scan. Raises InputError unless they are to be replaced."""
        other = scan_answers.other_answer(reader, self.spec.name, self._own_key(reader))
        if other and not self.spec.replaces:
            model, detail = other
            if detail.get(scan_answers.KEY) == self._key:
                raise InputError(
                    f"'{self.spec.name}' holds kinds of failure that were proposed for the run that this one "
                    "rescores. Give this scan another --name, or add --replace to have new ones proposed."
                )
            raise InputError(
                f"'{self.spec.name}' already holds the answers of {model} to "
                f'"{one_line(str(detail.get("question")))}", and this scan has another question, model, sampling or '
                "kind of answer. Give it another --name, or add --replace to take those answers back."
            )
        return other is not None

    def _own_key(self, reader: RunReader) -> str | None:
        """The key of the stored answers that this scan can go on from.

        It is None if there are none: failures that were sorted into other kinds are not its own.
        """
        return None if self._sorts_failures and not stored_kinds(reader, self._key) else self._key

    async def _until_stopped(self, work: asyncio.Task[None], writer: Writer) -> None:
        """Wait for the work to end. After a stop, wait only for the calls in flight, and for their answers."""
        gate, self.heeds_the_gate = self.gate, True
        try:
            while not (await asyncio.wait([work], timeout=_POLL_SECONDS))[0]:
                is_held = all(each.is_waiting for each in self._scanner.callers) if self._scanner else True
                is_stuck = writer.failure or writer.fatal
                if gate.stop and (gate.is_abandoning or (not gate.in_flight and (is_held or is_stuck))):
                    return
            work.result()
        finally:
            await end_tasks([work])

    async def _work(self, clients: ClientPool, reader: RunReader, writer: Writer) -> None:
        spec, key = self.spec, self._key
        kinds = stored_kinds(reader, key) if self._sorts_failures else None
        self._question = replace(self._question, choices=kinds or self._question.choices)
        ids = scan_answers.unanswered(reader, spec.name, self._chosen)
        self.done = self.done_before = max(0, self.total - len(ids))
        if not ids:
            return
        self.gate.load_history(
            scan_calls.call_histories(reader, key), lambda *_: scan_calls.has_replies(reader, key)
        )
        client = await clients.client(self.endpoint)
        self._scanner = scanner = Scanner(spec.name, spec.config, client, self.gate, reader, writer)
        if self._sorts_failures and not kinds:
            try:
                kinds = await propose_kinds(scanner, key, Fields(reader, self.run_info), self._chosen)
            except NoAnswer as error:
                self._failed[error.kind] = Failed(
                    error.kind, len(ids), None, f"no kinds were proposed: {error}"
                )
                return
            self._question = replace(self._question, choices=kinds)
        queue = iter(ids)
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(spec.config.max_concurrent, len(ids))):
                workers.create_task(self._scan_each(queue, scanner, reader, writer))

    async def _scan_each(
        self, queue: Iterator[int], scanner: Scanner, reader: RunReader, writer: Writer
    ) -> None:
        while not self.gate.stop and (rollout_id := next(queue, None)) is not None:
            try:
                await self._scan(rollout_id, scanner, reader, writer)
                await writer.flush()
            except StoreError as error:
                StopOnStoreFailure(self.gate).store_failed(error)
            except Exception as error:  # A stop lets the other calls in flight be stored.
                self.gate.fail(error)

    async def _scan(self, rollout_id: int, scanner: Scanner, reader: RunReader, writer: Writer) -> None:
        attempt, question = reader.attempt(rollout_id), self._question
        row, transcript = attempt.row, Transcript(attempt, question.shows_score)
        if not row.done:  # A live run has started it again.
            self.total, self.not_ended = self.total - 1, self.not_ended + 1
            return
        if not transcript.has_a_reply:  # An outage must not count as an agent that did nothing wrong.
            self._counts["empty"] += 1
            self.done += 1
            return
        try:
            answer, parts = await scanner.answer(self._key, rollout_id, question, transcript)
        except NoAnswer as error:
            self._failed.setdefault(error.kind, Failed(error.kind, 0, row.name, str(error))).count += 1
        else:
            trace, node = transcript.places[answer.message - 1] if answer.message else (None, None)
            notes = {"parts": parts if parts > 1 else 0, "unseen_images": transcript.images}
            notes = {name: count for name, count in notes.items() if count}
            self._counts.update(notes.keys())
            seen = {annotations.REWARD_SEEN: [row.reward]} if question.shows_score else {}
            annotation = Annotation(
                rollout_id=rollout_id,
                attempt=row.attempt,
                trace=trace,
                node=node,
                kind="scan",
                name=self.spec.name,
                value=answer.value,
                text=answer.reason,
                detail={scan_answers.KEY: self._key, "question": question.text, **notes, **seen},
                author=self.spec.config.model or self.endpoint.model,
            )
            writer.put(annotations.INSERT, rollout_id, annotation.row())
        self.done += 1

    def _result(self, reader: RunReader) -> ScanResult:
        name, question = self.spec.name, self._question
        tallies = scan_answers.tallies(reader, name, self._chosen)
        answered, empty = sum(each.rollouts for each in tallies), self._counts["empty"]
        unfinished = max(0, self.total - answered - self.failed - empty)
        return ScanResult(
            run=self.run_info,
            name=name,
            question=question,
            sorts_failures=self._sorts_failures,
            model=self.spec.config.model or self.endpoint.model,
            where=self._where,
            stop=self.gate.stop if unfinished else None,
            rollouts=ScanCounts(self.total, answered, self.failed, empty, unfinished, self.not_ended),
            groups=answer_groups(reader, name, question, tallies),
            tallies=tallies,
            errors=sorted(self._failed.values(), key=lambda each: -each.count),
            read_in_parts=self._counts["parts"],
            with_images=self._counts["unseen_images"],
            spend=self.spend(reader),
        )


def _key_of(spec: ScanSpec, endpoint: Endpoint) -> str:
    """A hash of what decides the answers. The address may move, and a limit may be raised, within one scan."""
    question = spec.question
    sampling = spec.config.sampling.model_dump(exclude_none=True, exclude=set(LIMITS))
    asked = [question.text, question.type, sorted(question.choices), question.shows_score]
    return content_key([spec.name, *asked, endpoint.model, sampling])
