"""The screen that shows a fork beside the rollout that it came from."""

import asyncio
import shlex
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from textual.binding import Binding
from textual.strip import Strip

from vftui.analysis.present.origins import fork_place
from vftui.core.errors import StoreError
from vftui.core.formatting import score
from vftui.core.text import one_line
from vftui.core.traces.graph import main_replies
from vftui.store.queries import resuming
from vftui.store.reader import RunReader
from vftui.store.rows import ForkPoint, RolloutRow
from vftui.store.run_folders.catalog import known_runs
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.compare.side_by_side import TwoTraces
from vftui.ui.steering.agent_keys import SteppingIn
from vftui.ui.strips import NOTHING, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.content.opening import Opening
from vftui.ui.trace.content.sections import TraceView, node_key, read
from vftui.ui.watched_run import RunSource, WatchedRun

_SOURCE, _FORK = 0, 1


class ForkBesideSource(TwoTraces, SteppingIn):
    """Follows a fork's run. Both traces open where they part. Dismisses with the id of the fork's rollout."""

    SIDES = ("source", "fork")
    BINDINGS = [
        Binding("right_square_bracket", "go(1)", "next", tooltip="Next fork", id="forks.next"),
        Binding("left_square_bracket", "go(-1)", "Previous fork", show=False, id="forks.previous"),
    ]

    def __init__(self, folder: RunFolder, rollout_id: int | None = None) -> None:
        super().__init__()
        self.watched = WatchedRun(folder, time.time)
        self._fork = RunSource(folder)
        self._source: RunSource | None = None
        self._source_id, self._rollout_id = 0, rollout_id or 0
        self._ids: list[int] = []
        self._point: ForkPoint | None = None
        self._placed = [False, False]
        """Whether each side has been moved to where they part, which a fork that is replaying has yet to reach."""
        self.pane = self.panes[_FORK]

    @property
    def selected(self) -> RolloutRow | None:
        view = self._views[_FORK]
        return view.attempt.row if view and view.is_current else None

    def go_to(self, rollout_id: int) -> None:
        self._rollout_id, self._attempts[_FORK], self._placed[_FORK] = rollout_id, None, False
        self.reload()

    def say(self, answer: str) -> None:
        self.notify(answer, timeout=3)

    def on_mount(self) -> None:
        self.watched.listeners.append(self.reload)
        self.run_worker(self.watched.follow())
        self.call_after_refresh(self.action_side, _FORK)

    async def on_unmount(self) -> None:
        for source in filter(None, (self._fork, self._source)):
            await asyncio.to_thread(source.close)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("go", "concurrency", "cancel", "retry"):
            return action == "go" and len(self._ids) > 1
        return all(base.check_action(self, action, parameters) for base in (TwoTraces, SteppingIn))

    async def load(self) -> None:
        try:
            self._point = point = self._point or await asyncio.to_thread(self._open)
        except StoreError as error:
            self.panes[_FORK].say(str(error), "error")
            return
        if source := self._source:
            attempt = self._attempts[_SOURCE] or point.attempt
            await self.read_side(_SOURCE, attempt, partial(_read, source, self._source_id, attempt))
        else:
            self.clear_side(_SOURCE, f"The run {point.run} is no longer at {point.path}.")
        wanted = self._rollout_id, self._attempts[_FORK]
        await self.read_side(_FORK, (*wanted, self.watched.changes), partial(_read, self._fork, *wanted))
        for at, view in enumerate(self._views):
            if view and not self._placed[at] and (key := _parting(view, point.turn)):
                self.panes[at].open_at(Opening(key))
                self._placed[at] = True
        await self.present()
        self.refresh_bindings()

    def action_back(self) -> None:
        if self.end_search():
            return
        if any(self._attempts):
            self._attempts = [None, None]
            self.reload()
            return
        if (run := self.watched.run) and run.live:
            self.app.notify(f"The fork goes on. Watch it with: vftui browse {shlex.quote(run.path)}")
        self.dismiss(self._rollout_id)

    def action_go(self, step: int) -> None:
        self.go_to(self._ids[(self._ids.index(self._rollout_id) + step) % len(self._ids)])

    def draw_title(self, width: int, palette: Palette) -> list[Strip]:
        if not (point := self._point):
            return [NOTHING]
        name = span(f"fork of {one_line(point.rollout)}", palette.strong)
        name += span(f" {fork_place(point)}", palette.text)
        name += span(f" · said “{one_line(point.say)}”" if point.say else "", palette.muted)
        mean = self.watched.summary.mean if self.watched.summary else None
        facts = [f"mean {score(mean, 2)}"] if mean is not None else []
        facts.append(f"{self._ids.index(self._rollout_id) + 1:,} of {len(self._ids):,}")
        return [spread(name, span(" · ".join(facts) if self._ids[1:] else "", palette.muted), width)]

    def _open(self) -> ForkPoint:
        """Find the fork's rollouts and its source, which may have moved. It blocks."""
        reader = self._fork.reader()
        point, self._ids = reader.info().forked_from, list(resuming.rollout_ids(reader, 1))
        assert point is not None
        self._rollout_id = self._rollout_id or self._ids[0]
        for folder in (RunFolder(Path(point.path)), *known_runs()):
            with suppress(StoreError), RunReader(folder) as other:
                if other.info().uid == point.uid:
                    self._source, self._source_id = RunSource(folder), other.rollout_named(point.rollout).id
                    break
        return point


def _read(source: RunSource, rollout_id: int, attempt: int | None) -> TraceView:
    return read(source.reader(), rollout_id, attempt)


def _parting(view: TraceView, turn: int) -> str | None:
    """The key of the first message that is not shared: what the user said, or else the next reply."""
    trace = view.attempt.trace
    said = [each.node for each in trace.interventions if each.kind == "say" and each.turn == turn]
    found = [node for node in (*said, *main_replies(trace.nodes)[turn:]) if node is not None]
    return node_key(0, found[0]) if found else None
