"""The preview beside the dashboard's table."""

import asyncio
import contextlib
from collections.abc import Iterator
from itertools import islice

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.present.parts import ANSWERS, shown
from vftui.core import formatting
from vftui.core.errors import StoreError
from vftui.core.messages import AssistantMessage, Message, calls_of, images_of, text_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.store.episodes.rows import by_role
from vftui.store.reader import RolloutPreview
from vftui.store.rows import RolloutRow, RunInfo
from vftui.ui import wording
from vftui.ui.document import wrapped
from vftui.ui.roles import trace_names
from vftui.ui.strips import NOTHING, cell, shortened, span, spread
from vftui.ui.theme import Palette
from vftui.ui.watched_run import WatchedRun
from vftui.ui.widgets.lines import Lines

_MESSAGES = 12
_LINES_OF_AN_EARLIER_MESSAGE = 6
# Lets the cursor paint first, and spares the rows that a held key only passes over.
_SETTLE_SECONDS = 0.06
_FASTEST_POLL, _SLOWEST_POLL = 0.12, 1.5


class Preview(Lines):
    """Shows the last messages and the outcome of the selected rollout, and its reply as it streams."""

    DEFAULT_CSS = "Preview { border-left: solid $faint; }"
    fits_its_lines = False

    def __init__(self, watched: WatchedRun) -> None:
        super().__init__(self._lines_for)
        self.shown: RolloutRow | None = None
        self._watched = watched
        self._wanted: RolloutRow | None = None
        self._preview: RolloutPreview | StoreError | None = None
        self._streamed = ""
        self._was_over = False
        self._changed = asyncio.Event()

    @property
    def is_current(self) -> bool:
        return self.shown is self._wanted and self._was_over == self._watched.is_over

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    def show(self, row: RolloutRow | None) -> None:
        self._wanted = row
        if not self.is_current:
            self._changed.set()

    async def _follow(self) -> None:
        pause = _FASTEST_POLL
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause if self._awaits_a_reply() else None):
                    await self._changed.wait()
                await asyncio.sleep(_SETTLE_SECONDS)
            self._changed.clear()
            if not self.is_current:
                await self._read(self._wanted)
                pause = _FASTEST_POLL
            if self.shown and self._awaits_a_reply():
                text = await self._watched.live_text(self.shown.id)
                # The stream ends a moment before its message is read, and must not blink out between.
                if text and text != self._streamed:
                    self._streamed, pause = text, _FASTEST_POLL
                    self.redraw()
                else:
                    pause = min(_SLOWEST_POLL, pause * 1.5)

    async def _read(self, row: RolloutRow | None) -> None:
        try:
            self._preview = await self._watched.preview_of(row, _MESSAGES) if row else None
        except StoreError as error:
            self._preview = error
        self.shown, self._streamed, self._was_over = row, "", self._watched.is_over
        self.redraw()

    def _awaits_a_reply(self) -> bool:
        row = self.shown
        return bool(row and row.agent.open_calls and row.phase is Phase.RUNNING and not self._watched.is_over)

    def _lines_for(self, width: int, palette: Palette) -> list[Strip]:
        row, run, seen = self.shown, self._watched.run, self._preview
        if row is None or run is None or seen is None:
            return []
        name = span(one_line(f"task {row.task_ref}"), palette.strong)
        name += span(f" · rollout {row.number}", palette.text)
        phase = span(wording.phase_word(row, run), wording.phase_style(row, run, palette))
        head, room = [spread(name, phase, width)], self.size.height - 1
        if isinstance(seen, StoreError):
            return [*head, NOTHING, *_start(str(seen), palette.error, width, room)]
        names = dict(enumerate(trace_names([each.role for each in row.traces]))) if row.traces[1:] else {}
        ending = list(_outcome(row, run, seen, width, palette))
        if self._awaits_a_reply():
            reply = _end(self._streamed + "▍", palette.text, width, room - len(ending) - 2)
            asking = [at for at, each in enumerate(row.traces) if each.state == Phase.RUNNING]
            whose = _whose(names, asking[-1] if len(asking) == 1 else -1, palette)
            ending = [NOTHING, whose + _role("assistant", palette), *reply, *ending]
        body: list[Strip] = []
        for message, trace in reversed(list(zip(seen.messages, seen.traces, strict=True))):
            last = not body and not self._awaits_a_reply()
            gap, role, *rest = _message(message, width, room - len(ending) - 2 if last else None, palette)
            body[:0] = [gap, _whose(names, trace, palette) + role, *rest]
            if len(body) >= room:
                break
        if not seen.messages and seen.prompt:
            prompt = _start(shown(seen.prompt), palette.text, width, room // 2)
            body = [NOTHING, _role("task", palette), *prompt]
        lines = body + ending
        if len(lines) > room:
            lines = [span("⋮", palette.muted), *lines[len(lines) - room + 1 :]]
        return head + lines


def _message(message: Message, width: int, lines_if_last: int | None, palette: Palette) -> list[Strip]:
    """Draw the start of a message or, for the last one, its end, where the answer is."""
    text = text_of(message.content)
    style = palette.text if message.role in ("user", "assistant") else palette.muted
    if not text and isinstance(message, AssistantMessage) and message.reasoning_content:
        text, style = message.reasoning_content, palette.aside
    extras = [span("image", palette.muted) for _ in images_of(message.content)[:1]]
    for call in calls_of(message)[:4]:
        name = span(f"→ {one_line(call.name)} ", palette.accent)
        extras.append(shortened(name + span(one_line(call.arguments), palette.muted), width))
    if not text or text.isspace():
        body = [] if extras else [span("(empty)", palette.muted)]
    elif lines_if_last is None:
        body = _start(text, style, width, _LINES_OF_AN_EARLIER_MESSAGE)
    else:
        body = _end(text, style, width, lines_if_last - len(extras))
    return [NOTHING, _role(message.role, palette), *body, *extras]


def _outcome(
    row: RolloutRow, run: RunInfo, seen: RolloutPreview, width: int, palette: Palette
) -> Iterator[Strip]:
    style = wording.phase_style(row, run, palette)
    if row.error and row.phase is Phase.ERROR:
        where = f" in {row.error.phase}" if row.error.phase else ""
        yield from (NOTHING, span(one_line(row.error.type + where, width), style + Style(bold=True)))
        yield from _start(row.error.message, style, width, 8)
    elif row.phase is Phase.SUCCESS and row.counted:
        yield from (NOTHING, span("─" * width, palette.faint))
        facts = [("reward", wording.result(row, run))]
        if row.traces[1:]:
            rewarded = [role for role in by_role(row.traces) if role.reward is not None]
            facts += [(role.name, formatting.score(role.reward, 2)) for role in rewarded[:6]]
        elif len(row.rewards) > 1:
            facts += [(name, formatting.score(value, 2)) for name, value in islice(row.rewards.items(), 4)]
        facts += [(name, shown(seen.info[name])) for name in ANSWERS if name in seen.info]
        gutter = min(16, max(len(name) for name, _ in facts))
        for number, (name, value) in enumerate(facts):
            label = span(cell(one_line(name), gutter) + "  ", palette.muted)
            yield shortened(label + span(one_line(value), palette.text if number else palette.strong), width)
    elif state := wording.result(row, run):
        yield from (NOTHING, *_start(state, palette.warning, width, 3))


def _whose(names: dict[int, str], trace: int, palette: Palette) -> Strip:
    return span(f"{names[trace]} · ", palette[Phase.FINALIZE]) if trace in names else NOTHING


def _role(role: str, palette: Palette) -> Strip:
    return span(role, palette.heading if role == "assistant" else palette.strong)


def _start(text: str, style: Style, width: int, most: int) -> list[Strip]:
    lines = list(islice(wrapped(text[: (most + 2) * width].strip("\n"), width), most + 1))
    if len(lines) > most > 0:
        lines[most - 1 :] = [lines[most - 1] + " …"]
    return [shortened(span(line, style), width) for line in lines]


def _end(text: str, style: Style, width: int, most: int) -> list[Strip]:
    most = max(2, most)
    enough = most * width
    # Cut in large steps, so that the lines of a growing reply seldom wrap anew.
    cut = max(0, len(text) // enough - 2) * enough
    lines = list(wrapped(text[cut:].strip("\n"), width))
    if cut or len(lines) > most:
        lines = ["…", *lines[1 - most :]]
    return [span(line, style) for line in lines]
