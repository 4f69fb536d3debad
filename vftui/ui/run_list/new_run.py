"""Chooses a config or a benchmark, and shows what it would run before any money is spent."""

import asyncio
import os
import shlex
from collections import deque
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from vftui.config.reading.aliases import normalise, peek
from vftui.config.reading.file import read_toml
from vftui.control.launch import EngineSpec, run_command
from vftui.core.errors import InputError
from vftui.core.text import Json, clean, from_json, one_line
from vftui.plugins.listing import list_tasksets
from vftui.ui.dialogs.picker import Choice, Picker
from vftui.ui.run_list.plan_facts import plan_facts
from vftui.ui.widgets.lines import WorkerMixin

_DEEPEST = 3
_MOST_FOLDERS = 2000
_MOST_CONFIGS = 500
_MARKS_OF_OTHER_FOLDERS = {"run.db", "pyvenv.cfg"}


def _nearby_configs() -> list[Choice[Path | str]]:
    """Find configs here and below, the nearest first. A broken one is listed, so choosing it says why."""
    found: list[Choice[Path | str]] = []
    waiting = deque([Path()])
    for _ in range(_MOST_FOLDERS):
        if not waiting or len(found) >= _MOST_CONFIGS:
            break
        folder = waiting.popleft()
        _, folders, files = next(os.walk(folder), ("", [], []))
        if folder.parts and _MARKS_OF_OTHER_FOLDERS.intersection(files):
            continue
        for name in sorted(files):
            if name.lower().endswith(".toml") and (about := _about(folder / name)) is not None:
                found.append(Choice(str(folder / name), about, folder / name))
        if len(folder.parts) < _DEEPEST:
            waiting += (
                folder / name for name in sorted(folders) if name[0] != "." and name != "node_modules"
            )
    return found


def _about(path: Path) -> str | None:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where it may not look
        return None
    try:
        table: Json = normalise(read_toml(path)[1])
    except InputError:
        return "cannot be read"
    env, models = table.get("env"), table.get("models")
    if not {"taskset", "tasksets"} & table.keys() and not (isinstance(env, dict) and "taskset" in env):
        return None
    if isinstance(models, list):
        return ", ".join(
            str(each.get("name", each.get("model")) if isinstance(each, dict) else each) for each in models
        )
    return str(peek(table, "env.agent.model") or table.get("model", "no model"))


class ConfigPicker(Picker[Path | str, EngineSpec], WorkerMixin):
    """Offers configs by their paths, then benchmarks by their names."""

    def __init__(self) -> None:
        super().__init__("Start a run", "Search the configs here, and the benchmarks", "Looking for configs…")

    def on_mount(self) -> None:
        self.run_worker(self._look())

    def choose(self, value: Path | str) -> None:
        self.query_one(".box").visible = False
        if isinstance(value, Path):
            # A name that starts with - or @ must not read as a flag.
            self._confirm(str(value), [f"./{value}"])
        else:
            self.app.push_screen(ModelScreen(value), partial(self._confirm, value))

    def _confirm(self, name: str, arguments: list[str] | None) -> None:
        def start_if(agreed: bool | None) -> None:
            self.query_one(".box").visible = True
            if agreed and arguments:
                self.dismiss(EngineSpec(arguments=arguments))

        if arguments:
            self.app.push_screen(PlanScreen(name, arguments), start_if)
        else:
            start_if(False)

    async def _look(self) -> None:
        choices, tasksets = await asyncio.to_thread(lambda: (_nearby_configs(), list_tasksets()))
        for taskset in tasksets:
            if taskset.kind != "built-in":
                about = f"{taskset.about} · {taskset.tasks:,}" if taskset.tasks else taskset.about
                choices.append(Choice(taskset.name, about, taskset.name))
        self.offer(choices)


class ModelScreen(ModalScreen[list[str] | None]):
    """Asks which model a taskset with no config is to run on, and gives the arguments of `vftui run`."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "dismiss(None)", id="model.back")]

    def __init__(self, taskset: str) -> None:
        super().__init__()
        self._taskset = taskset

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(Content(f"Run {one_line(self._taskset)} on which model?"), classes="heading")
            field = Input(placeholder="provider/model", compact=True)
            field.cursor_blink = False
            yield field
            hint = (
                "\nFlags may follow, such as -n 50, --max-cost-usd 2 or -m OTHER.\n⏎ show the plan   esc back"
            )
            yield Static(Content.styled(hint, "$muted"), id="hint")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            words = shlex.split(event.value)
        except ValueError:
            self.query_one("#hint", Static).update("\n[$warning]A quotation mark is not closed.")
            return
        if words:
            self.dismiss([self._taskset, *([] if words[0].startswith("-") else ["-m"]), *words])


class PlanScreen(ModalScreen[bool], WorkerMixin):
    """Shows a dry run and asks whether to start. Only `y` does, so that a second Enter cannot."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("y", "start", id="plan.start"),
        Binding("n,escape", "dismiss(False)", id="plan.back"),
    ]

    def __init__(self, name: str, arguments: list[str]) -> None:
        super().__init__()
        self._title, self._arguments = one_line(name), arguments
        self._start = Button(Content.assemble(("y", "$accent"), " start"), id="start", compact=True)
        self._start.display = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(Content(f"Start {self._title}?"), classes="heading")
            yield VerticalScroll(Static("Checking the config and its tasks…"), classes="body")
            with Horizontal(classes="buttons"):
                yield self._start
                yield Button(Content.assemble(("esc", "$accent"), " back"), id="back", compact=True)

    def on_mount(self) -> None:
        self.run_worker(self._check())

    def action_start(self) -> None:
        if self._start.display:
            self.dismiss(True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button is self._start)

    async def _check(self) -> None:
        body = self.query_one(VerticalScroll)
        try:
            output, remarks = await run_command("run", *self._arguments, "--dry-run", "--json")
        except (InputError, OSError) as error:
            self.add_class("refused")
            self.query_one(".heading", Static).update(Content(f"{self._title} cannot run"))
            body.query_one(Static).update(Content(clean(str(error)[-8000:])))
            return
        # A taskset's own child processes may have printed before it.
        facts = plan_facts(from_json(output.rpartition("\n")[2]), remarks)
        await body.remove_children()
        await body.mount_all(
            Horizontal(Static(label, classes="label"), Static(Content.styled(text, style)))
            for label, text, style in facts
        )
        self._start.display = True
