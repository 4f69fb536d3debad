"""The dialogs that step into a live rollout: a message for its agent, and the approval of a tool call."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from vftui.core.errors import InputError
from vftui.core.formatting import count_of
from vftui.core.messages import ToolCall
from vftui.core.text import one_line
from vftui.ui.dialogs.questions import LineInput
from vftui.ui.document import Block
from vftui.ui.trace.content.bodies import tool_call
from vftui.ui.widgets.bars import Hint, KeyBar
from vftui.ui.widgets.text_view import TextView

_LINES_AROUND_A_CALL = 9


class SayDialog(ModalScreen[str | None]):
    """Takes a message at the foot of the screen, which stays readable. Dismisses with its text."""

    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "dismiss(None)", id="say.discard")]

    def __init__(self, rollout: str) -> None:
        super().__init__()
        self._rollout = rollout

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title = Content(f"Say to {one_line(self._rollout, 30)}")
            yield LineInput("A message before its next call. It then counts as steered.")
        yield KeyBar(lambda: ([Hint("⏎", "send"), Hint("esc", "discard")], []))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if event.value.strip():
            self.dismiss(event.value)


class Decision(NamedTuple):
    call: ToolCall
    is_allowed: bool
    reason: str = ""


class ApprovalDialog(ModalScreen[Decision | None]):
    """Shows the whole of a held call. Only `y` allows it, and only once it is on the screen."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "TextView"
    BINDINGS = [
        Binding("y", "allow", id="approval.allow"),
        Binding("n", "deny", id="approval.deny"),
        Binding("escape", "back", id="approval.back"),
    ]

    def __init__(self, rollout: str, read: Callable[[], Awaitable[ToolCall | None]]) -> None:
        super().__init__()
        self._rollout, self._read = rollout, read
        self._call: ToolCall | None = None
        self._is_read = False
        self._text = TextView(self._fit)
        self._reason = LineInput("Why? The agent gets this in place of the result.")
        self._keys = KeyBar(self._hints)

    @property
    def is_settled(self) -> bool:
        return self._is_read and not self._text.is_busy

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(Content(f"Allow this call of rollout {one_line(self._rollout)}?"), classes="heading")
            yield from (self._text, self._reason, self._keys)

    def on_mount(self) -> None:
        self._text.show([Block("Asking the engine…", "muted")])
        self.run_worker(self._show_call())

    def on_resize(self) -> None:
        self._fit()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("allow", "deny") or not self._reason.display

    def action_allow(self) -> None:
        if self._call:
            self.dismiss(Decision(self._call, is_allowed=True))

    def action_deny(self) -> None:
        # Also before the call has come, or a `y` in a reason that is typed ahead would allow it.
        self._ask_why(True)

    def action_back(self) -> None:
        if self._reason.display:
            self._ask_why(False)
        else:
            self.dismiss(None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if self._call:
            self.dismiss(Decision(self._call, is_allowed=False, reason=event.value.strip()))

    async def _show_call(self) -> None:
        try:
            call = await self._read()
        except InputError as error:
            self._text.show([Block(str(error), "error")])
        else:
            self._text.show(list(tool_call(call)) if call else [Block("It no longer waits.", "muted")])
            self._call = call
        self._is_read = True
        self._keys.redraw()

    def _ask_why(self, asks: bool) -> None:
        self._reason.display = asks
        self.set_focus(self._reason if asks else self._text)
        self._keys.redraw()

    def _fit(self) -> None:
        most = max(1, self.app.size.height - _LINES_AROUND_A_CALL)
        self._text.styles.height = max(1, min(len(self._text.document.lines), most))
        self._keys.redraw()

    def _hints(self) -> tuple[list[Hint], list[Hint]]:
        if self._reason.display:
            return [Hint("⏎", "deny"), Hint("esc", "back")], []
        if not self._call:
            return [Hint("esc", "close")], []
        text = self._text
        below = len(text.document.lines) - text.scroll_offset.y - text.size.height
        more = [Hint("↓", f"{count_of(below, 'line')} more", pressed="pagedown")] if below > 0 else []
        return [Hint("y", "allow"), Hint("n", "deny…"), Hint("esc", "later")], more
