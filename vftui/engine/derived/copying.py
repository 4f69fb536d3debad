"""Copies one rollout's traces into a new run, as the first attempt at a rollout there."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from vftui.clients.replay.generated_values import edited
from vftui.core.errors import InputError
from vftui.core.messages import AssistantMessage, ToolCall, calls_of
from vftui.core.timing import Phase
from vftui.engine.rollout.finished import all_calls, as_replay
from vftui.interception.steering import approval
from vftui.runtimes.work_folders import run_work_folder
from vftui.store import annotations, files, lifecycle
from vftui.store.reader import RunReader
from vftui.store.recorder import Recorder
from vftui.store.rows import RolloutRow, StoredTrace, left_out
from vftui.store.writer import Writer


class TraceCopy:
    """A stored trace that is being edited, with its calls of every role in one list."""

    def __init__(self, stored: StoredTrace) -> None:
        self.stored, self.trace = stored, stored.trace
        self.calls = all_calls(stored.trace)
        self.bodies: dict[int, bytes] = {}
        """The wire form of replies, by the call's number."""

    def rename(self, rename: Callable[[str], str]) -> None:
        """Apply `rename` to the text of every message, call and intervention."""
        move = partial(edited, edit=rename)
        for each in self.trace.interventions:
            each.text = rename(each.text)
        for node in self.trace.nodes:
            node.message = move(node.message)
        for call in self.calls:
            call.prompt = call.prompt and [move(message) for message in call.prompt]
            if call.reply and (reply := move(call.reply)) is not call.reply:
                self._move_decisions(calls_of(call.reply), calls_of(reply))
                call.reply = reply
                self.bodies.pop(call.number, None)

    def _move_decisions(self, old: list[ToolCall], new: list[ToolCall]) -> None:
        """Point each approval or denial at the renamed form of its tool call."""
        for was, now in zip(old, new, strict=True):
            for each in self.trace.interventions:
                if each.detail == approval.identity(was):
                    each.detail = approval.identity(now)


class RolloutCopy:
    """A rollout's present traces, to be changed as need be and then written. No total will count their calls."""

    def __init__(self, old: RunReader, uid: str, row: RolloutRow) -> None:
        """`uid` is the old run's."""
        self._old, self._uid, self._row = old, uid, row
        self._attempt = old.attempt(row.id, row.attempt)
        self.traces = [TraceCopy(stored) for stored in self._attempt.traces]

    def refuse_seed_from_run(self) -> None:
        """Refuse an OpenEnv episode that took its seed from its run, since a new run gives it another."""
        if self._attempt.task.type.startswith("OpenEnv") and self._attempt.state.get("seed") is not None:
            raise InputError(
                f"the episode of rollout {self._row.name} took its seed from its run, so another run cannot "
                "rebuild it. That needs a `seed` among the arguments of the environment's reset."
            )

    def read_bodies(self) -> None:
        """Load each reply's wire form. That of a replayed call is stored with the attempt that first had it."""
        row, by_origin = self._row, defaultdict[str | None, list[tuple[AssistantMessage | None, bytes]]](list)
        for attempt in range(1, row.attempt + 1):
            stored = self._attempt if attempt == row.attempt else self._old.attempt(row.id, attempt)
            for number, each in enumerate(stored.traces):
                bodies = self._old.bodies(row.id, attempt, number)
                for call in (call for call in all_calls(each.trace) if call.number in bodies):
                    by_origin[as_replay(call, attempt).replay_of].append((call.reply, bodies[call.number]))
        for copy in self.traces:
            for call in copy.calls:
                # An origin does not say which trace it is in.
                alike = by_origin[as_replay(call, row.attempt).replay_of]
                if body := next((body for reply, body in alike if reply == call.reply), None):
                    copy.bodies[call.number] = body

    def move_work_folder(self, uid: str, rollout: str) -> None:
        """Replace the old rollout's work folder with the new one's in all text, so that commands use the new one."""
        own = re.escape(f"{self._row.task_ref}-{self._row.number}")
        old = re.compile(rf"{run_work_folder('').name}[0-9a-f]{{10}}/(?:e\d+-)?{own}(?!\d)")
        for copy in self.traces:
            copy.rename(partial(old.sub, f"{run_work_folder(uid).name}/{rollout}"))

    def write(self, writer: Writer, rollout_id: int, phase: Phase) -> int:
        """Queue the traces as attempt 1 of a rollout in the new run, and return their size."""
        row, stored, recorders = self._row, self._attempt.traces, list[Recorder]()
        for copy, is_left_out in zip(
            self.traces, left_out(stored, phase, row.error.message if row.error else None), strict=True
        ):
            trace: Any = copy.trace
            trace.calls, trace.judge_calls, own = [], [], copy.stored
            recorder = Recorder(
                writer, rollout_id, 1, trace, own.agent, own.trainable, own.task, [*recorders]
            )
            recorder.is_tolerated = is_left_out
            recorder.scoring_inputs.inherit(own.scoring)
            for call in copy.calls:
                recorder.begin_call(
                    again := replace(call, replay_of=f"{self._uid}:{row.attempt}.{call.number}")
                )
                if body := copy.bodies.get(call.number):
                    recorder.save_call(again, body)
            recorders.append(recorder)
        for recorder, own in zip(recorders, stored, strict=True):
            recorder.enter(own.phase if recorder.is_tolerated else phase)
        return sum(recorder.size for recorder in recorders)

    async def write_files_and_annotations(self, writer: Writer, rollout_id: int) -> None:
        """Queue the rollout's kept files and its annotations, which hold for as long as its replies do."""
        await files.carry_over(self._old, self._row.id, self._row.attempt, writer, rollout_id)
        if self._row.resampled:
            writer.put(lifecycle.SET_RESAMPLED, rollout_id, (rollout_id,))
        for place, each in enumerate(annotations.of_rollout(self._old, self._row.id)):
            copy = replace(each, rollout_id=rollout_id, attempt=1)
            writer.put(annotations.INSERT, (rollout_id, place), copy.row())
