"""The keys that step into one live rollout: finish it, say something, open a shell, and decide a held call."""

from textual.binding import Binding

from vftui.core.messages import ToolCall
from vftui.core.text import Json, one_line
from vftui.core.timing import Phase
from vftui.store.filtering import filters
from vftui.store.rows import RolloutRow
from vftui.ui import wording
from vftui.ui.other_programs import open_shell
from vftui.ui.steering.dialogs import ApprovalDialog, Decision, SayDialog
from vftui.ui.steering.run_keys import RolloutSteering
from vftui.ui.widgets.bars import Hint

_HELD = filters.parse("is:held")
_OFFERED_IN = {
    "message": (Phase.BOOT, Phase.SETUP, Phase.RUNNING),
    "finish": (Phase.RUNNING,),
    "shell": (Phase.SETUP, Phase.RUNNING, Phase.FINALIZE, Phase.SCORING),
}


class SteppingIn(RolloutSteering):
    """Adds the actions on the selected rollout while its agent is at work."""

    BINDINGS = [
        Binding("A", "approve", "approve", tooltip="Allow or deny a held tool call", id="run.approve"),
        Binding("M", "message", "say", tooltip="Say something to this agent", id="run.say"),
        Binding("E", "finish", "finish", tooltip="Finish this rollout, and score it", id="run.finish"),
        Binding("exclamation_mark", "shell", "shell", tooltip="Open a shell in its runtime", id="run.shell"),
    ]

    def go_to(self, rollout_id: int) -> None:
        """Make a rollout the selected one."""
        raise NotImplementedError

    @property
    def selected_trace(self) -> tuple[int, str] | None:
        """The number and name of the trace that the user is looking at. With None, the agent at work is meant."""
        return None

    def _addressed(self, row: RolloutRow) -> tuple[Json, str]:
        """The fields that address an order to the selected agent, and what to call that."""
        if chosen := self.selected_trace:
            return {"rollout": row.name, "trace": chosen[0]}, f"{chosen[1]} in {one_line(row.name)}"
        return {"rollout": row.name}, one_line(row.name)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run, row = self.watched.run, self.selected
        match action:
            case "approve":
                return bool(self.watched.summary and self.watched.summary.held)
            case "message" | "finish" | "shell":
                return bool(run and run.live and row and row.phase in _OFFERED_IN[action])
        return super().check_action(action, parameters)

    def stepping_in_hints(self) -> list[tuple[str, Hint]]:
        """Return each hint with its action. They give way to others for a rollout that has had no reply yet."""
        held = self.watched.summary.held if self.watched.summary else 0
        priority = 7 if self.selected and self.selected.turns else 0
        return [
            ("approve", Hint("A", f"approve ({held:,})" if held > 1 else "approve", 10)),
            ("finish", Hint("E", "finish", priority)),
            ("message", Hint("M", "say", priority)),
            ("shell", Hint("!", "shell", priority - 1, "exclamation_mark")),
        ]

    def action_finish(self) -> None:
        if row := self.selected:
            whom, name = self._addressed(row)
            self._ask(
                f"Finish {'' if self.selected_trace else 'rollout '}{name} now?",
                "Its agent is stopped, and what it has done so far is scored. It then counts as steered.",
                ("finish it", "let it work"),
                lambda: self._send(lambda _: ("finish", whom)),
            )

    def action_message(self) -> None:
        if not (row := self.selected):
            return
        whom, name = self._addressed(row)

        def send(text: str | None) -> None:
            if text:
                self._send(lambda _: ("say", whom | {"text": text}))

        self.app.push_screen(SayDialog(name), send)

    def action_shell(self) -> None:
        if row := self.selected:
            open_shell(self.app, self.watched.folder, row.name, self._addressed(row)[0].get("trace"))
            self.watched.wake()

    def action_approve(self) -> None:
        if not (row := self._held_rollout()):
            self.say("No call awaits approval any more.")
            return

        async def read() -> ToolCall | None:
            async with self._sending:  # Or the call that was decided a moment ago would be shown again.
                return await self.watched.held_call(row.id)

        def send(decision: Decision | None) -> None:
            if decision is None:
                return
            which = {"rollout": row.name, "call": decision.call.id}
            if decision.is_allowed:
                self._send(lambda _: ("allow", which))
            else:
                self._send(lambda _: ("deny", which | {"text": decision.reason}))

        self.app.push_screen(ApprovalDialog(row.name, read), send)

    def _held_rollout(self) -> RolloutRow | None:
        """The selected rollout if it is held, or else the first that is, which is then selected."""
        run, row = self.watched.run, self.selected
        if run and row and wording.is_held(row, run):
            return row
        if (found := (self.watched.select(_HELD) or b"").find(1)) < 0:
            return None
        self.go_to(found)
        return self.watched.row(found)
