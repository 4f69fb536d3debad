"""The keys that fork a rollout, and that show a fork beside its source."""

from textual.binding import Binding

from vftui.control.launch import EngineSpec
from vftui.core.traces.graph import main_replies
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.dialogs.starting import StartingScreen
from vftui.ui.forks.beside import ForkBesideSource
from vftui.ui.forks.dialog import ForkChoice, ForkDialog
from vftui.ui.steering.agent_keys import SteppingIn
from vftui.ui.trace.content.sections import node_key
from vftui.ui.trace.content.tabs import Tab
from vftui.ui.trace.pane import TracePane


class BesideSource(SteppingIn):
    """Adds the action that a fork's run has."""

    BINDINGS = [Binding("C", "source", "source", tooltip="Show this fork beside its source", id="run.source")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "source":
            return bool(self.watched.run and self.watched.run.forked_from and self.selected)
        return super().check_action(action, parameters)

    def action_source(self) -> None:
        if row := self.selected:
            screen = ForkBesideSource(self.watched.folder, row.id)
            self.app.push_screen(screen, lambda last: self.go_to(last or row.id))


class Forking(BesideSource):
    """Adds the action that forks a trace from its selected message."""

    BINDINGS = [Binding("B", "fork", "fork", tooltip="Fork from the selected message", id="trace.fork")]

    pane: TracePane

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "fork":
            view = self.pane.view
            is_plain = (
                view and len(view.attempt.traces) == 1 and not (view.run.served or view.run.imported_from)
            )
            return bool(is_plain and self.selected and self.pane.tab is Tab.MESSAGES)
        return super().check_action(action, parameters)

    def action_fork(self) -> None:
        if not (view := self.pane.view):
            return
        row, trace = view.attempt.row, view.attempt.trace
        turns = len(main_replies(trace.nodes))
        # Nothing can follow an agent's last reply, so that one is sampled again.
        turn = min(_replies_above(self.pane), turns - (turns and trace.stop_condition == "agent_completed"))

        def start(choice: ForkChoice | None) -> None:
            if choice:
                spec = EngineSpec(
                    arguments=[f"--num-rollouts={choice.times}"],
                    fork=str(self.watched.folder.path.absolute()),
                    evals=[row.eval_id],
                    rollout=row.name,
                    turn=turn,
                    say=choice.say,
                    add_models=[choice.model] if choice.model else [],
                )
                self.app.push_screen(StartingScreen(spec), self._show_fork)

        self.app.push_screen(ForkDialog(row.name, turn, turns, view.run.model), start)

    def _show_fork(self, folder: RunFolder | None) -> None:
        if folder:
            self.app.push_screen(ForkBesideSource(folder))


def _replies_above(pane: TracePane) -> int:
    """How many of the main agent's replies came before the selected message, or up to any other section."""
    assert pane.view is not None
    nodes, cursor = pane.view.attempt.trace.nodes, pane.outline.cursor
    places = {node_key(0, index): index for index in range(len(nodes))}
    for at in range(cursor, -1, -1):
        if (index := places.get(pane.sections[at].key)) is not None:
            return len(main_replies(nodes[: index + (at < cursor)]))
    return 0
