"""The review of a random sample, in which the scores are hidden."""

import asyncio
import shlex
import time
from dataclasses import replace

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.labels import sample
from vftui.analysis.labels.annotating import Label
from vftui.analysis.present.parts import shown
from vftui.core.errors import InputError
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dialogs.questions import Confirm
from vftui.ui.steering.run_keys import SteeringScreen
from vftui.ui.strips import bar, fitting, joined, labelled, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace import title
from vftui.ui.trace.content.sections import TraceView
from vftui.ui.trace.screen import TraceScreen
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.bars import Hint

# A retry's question names the reward, and `p` is too near to `P`.
_NOT_OFFERED = ("pause", "concurrency", "stop", "resume", "cancel", "retry", "approve", "fork", "source")


class Review:
    """A sample in its order, and which of it has a label."""

    def __init__(self, folder: RunFolder, size: int | None = None, seed: int | None = None) -> None:
        """Draw the sample, or the last one again. Blocks, and raises InputError."""
        self.ids = sample.draw(folder, size, seed)
        with RunReader(folder) as reader:
            self.done = sample.labelled(reader).intersection(self.ids)
            self.address = shlex.quote(reader.info().address)

    def next_due(self, after: int | None = None) -> int | None:
        """The first rollout without a label, looking on from `after` and then from the start."""
        at = 0 if after is None else self.ids.index(after) + 1
        return next((each for each in self.ids[at:] + self.ids[:at] if each not in self.done), None)

    def neighbour(self, rollout_id: int, step: int, failures_only: bool) -> int | None:
        at = self.ids.index(rollout_id) + step
        return self.ids[at] if 0 <= at < len(self.ids) else None


def blinded(view: TraceView, since: float) -> TraceView:
    """Keep only the conversation, the task, the expected answer, the label, and the notes made since a time.

    The trace of an env's judge goes too.
    """
    attempt = view.attempt
    spends = {role: spend for role, spend in attempt.row.spends.items() if role == "agent"}
    row = replace(
        attempt.row,
        traces=(),
        reward=None,
        rewards={},
        metrics={},
        error=None,
        stop_condition=None,
        spends=spends,
    )
    traces = []
    for stored in attempt.players:
        whole = stored.trace
        info = {name: value for name, value in whole.info.items() if name == "expected"}
        trace = type(whole)(task=whole.task, nodes=whole.nodes, calls=whole.calls, info=info)
        # A finish is a stop reason, and a shell may show the result of the tests.
        trace.interventions = [each for each in whole.interventions if each.kind not in ("finish", "shell")]
        traces.append(replace(stored, trace=trace, scoring={}))
    annotations = [
        each
        for each in view.annotations
        if each.kind == "label" or (each.kind == "note" and each.created >= since)
    ]
    return TraceView(view.run, replace(attempt, row=row, traces=traces), [row], annotations, is_blind=True)


class ReviewScreen(TraceScreen):
    """Shows one rollout of a sample after another. With `is_alone`, it is the app's only screen."""

    HELP = "The scores are hidden. Label each rollout by what you read; `vftui agree` then compares the two."

    def __init__(self, watched: WatchedRun, review: Review, is_alone: bool = False) -> None:
        super().__init__(watched, review.next_due() or review.ids[0], review.neighbour)
        self.review, self._is_alone = review, is_alone
        self._began = time.time()

    def on_mount(self) -> None:
        if self._is_alone:
            self.run_worker(self.watched.follow())
        if self.review.next_due() is None:
            self.call_after_refresh(self._finish)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        to_failure = action == "go" and parameters[1:] == (True,)
        return not (action in _NOT_OFFERED or to_failure) and super().check_action(action, parameters)

    def _read(self, rollout_id: int, attempt: int | None) -> TraceView:
        return blinded(super()._read(rollout_id, None), self._began)

    def _leave(self) -> None:
        if self._is_alone:
            self.app.exit()
        else:
            super()._leave()

    def _labelled(self, value: Label) -> None:
        if value is None:
            self.review.done.discard(self._rollout_id)
            return
        self.review.done.add(self._rollout_id)
        if (due := self.review.next_due(self._rollout_id)) is None:
            self._finish()
        else:
            self.go_to(due)

    def _not_saved(self, rollout_id: int) -> None:
        self.review.done.discard(rollout_id)

    def _finish(self) -> None:
        count, address = len(self.review.ids), self.review.address
        detail = (
            f"See how the scores agree with your labels:\n  vftui agree {address}\n"
            f"To add to the sample, review again with -n {2 * count}."
        )
        dialog = Confirm(f"The sample of {count:,} is labelled.", detail, yes="done", no="look again")
        self.app.push_screen(dialog, lambda agreed: self._leave() if agreed else None)

    def _offers(self) -> list[tuple[str, Hint]]:
        return [("go", Hint("[ ]", "move", 5, "right_square_bracket")), *super()._offers()[2:]]

    def _draw_title(self, width: int, palette: Palette) -> list[Strip]:
        done, count = len(self.review.done), len(self.review.ids)
        parts = [(done, "━", palette.phases[Phase.SCORING]), (count - done, "─", palette.faint)]
        progress = joined([span(f"{done:,} of {count:,} labelled", palette.text), bar(parts, 12)], 2)
        if (view := self._view) is None:
            return [spread(span("review", palette.heading), progress, width)]
        row, info = view.attempt.row, view.attempt.main.trace.info
        name = span(f"review {self.review.ids.index(row.id) + 1:,}", palette.heading)
        name += span(f" · task {one_line(row.task_ref)} · rollout {row.number}", palette.text)
        facts = [span("score hidden", palette.muted + Style(italic=True))]
        if "expected" in info:
            facts.append(labelled("expected", one_line(shown(info["expected"]), width - 26), palette))
        return [
            spread(name, progress, width),
            fitting(facts, width),
            *title.annotations_line(view, width, palette),
        ]


async def open_review(screen: SteeringScreen) -> None:
    """Draw the sample of a screen's run, and open it or say why there can be none."""
    screen.say("Drawing a random sample…")
    try:
        review = await asyncio.to_thread(Review, screen.watched.folder)
    except InputError as error:
        screen.say(str(error))
        return
    screen.say(f"Drew a sample of {len(review.ids):,}.")
    screen.app.push_screen(ReviewScreen(screen.watched, review))
