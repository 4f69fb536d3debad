"""Chooses a config, and shows what it would run before any money is spent."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from vftui.control.commands import run_command
from vftui.control.spec import EngineSpec
from vftui.core.errors import InputError
from vftui.core.formatting import count_of, money
from vftui.core.text import Json, clean, from_json, one_line
from vftui.ui.nearby_configs import nearby_configs
from vftui.ui.screens.picker import Choice, Picker
from vftui.ui.working import Working

_NONE_FOUND = "No config was found in or below this folder.\n`vftui init my-eval` writes one."


class ConfigPicker(Picker[Path, EngineSpec], Working):
    def __init__(self) -> None:
        super().__init__("Start a run", "Search the configs in and below this folder", "Looking for configs…")

    def on_mount(self) -> None:
        self.run_worker(self._look())

    def choose(self, value: Path) -> None:
        def start_if(agreed: bool | None) -> None:
            box.visible = True
            if agreed:
                self.dismiss(EngineSpec(arguments=[_as_argument(value)]))

        box = self.query_one(".box")
        box.visible = False
        self.app.push_screen(PlanScreen(value), start_if)

    async def _look(self) -> None:
        configs = await asyncio.to_thread(nearby_configs)
        self.offer([Choice(str(config.path), config.about, config.path) for config in configs], _NONE_FOUND)


class PlanScreen(ModalScreen[bool], Working):
    """Only `y` starts the run, so that a second Enter cannot."""

    DEFAULT_CLASSES = "dialog"
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("y", "start", id="plan.start"),
        Binding("n,escape", "dismiss(False)", id="plan.back"),
    ]

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._start = Button(Content.assemble(("y", "$accent"), " start"), id="start", compact=True)
        self._start.display = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Static(Content(f"Start {one_line(str(self._path))}?"), classes="heading")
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
            output, remarks = await run_command("run", _as_argument(self._path), "--dry-run", "--json")
        except (InputError, OSError) as error:
            self.add_class("refused")
            self.query_one(".heading", Static).update(Content(f"{one_line(str(self._path))} cannot run"))
            body.query_one(Static).update(Content(clean(str(error)[-8000:])))
            return
        # A taskset's own child processes may have printed before it.
        facts = list(_facts(from_json(output.rpartition("\n")[2])))
        facts += [
            ("warning", line.removeprefix("warning: "), "$warning")
            for line in remarks.splitlines()
            if line.startswith("warning: ")
        ][:10]
        await body.remove_children()
        await body.mount_all(
            Horizontal(Static(label, classes="label"), Static(Content.styled(one_line(text, 400), style)))
            for label, text, style in facts
        )
        self._start.display = True


def _as_argument(path: Path) -> str:
    """A name that starts with - or @ must not read as a flag."""
    return f"./{path}"


def _facts(plan: Json) -> Iterator[tuple[str, str, str]]:
    config = plan["config"]
    taskset, harness = config["taskset"], config["harness"]
    yield "model", config["model"], "bold"
    if url := config["client"].get("base_url"):
        yield "endpoint", url, ""
    yield "taskset", " ".join(Path(str(taskset[key])).name for key in ("id", "path") if key in taskset), ""
    if judges := taskset.get("task", {}).get("judges"):
        yield "judges", ", ".join(f"{j['id']} ({j.get('model', config['model'])})" for j in judges), ""
    yield "harness", f"{harness['id']}, runtime {harness['runtime']['type']}", ""
    size = f"{count_of(plan['tasks'], 'task')} × {config['num_rollouts']:,}"
    yield (
        "size",
        f"{count_of(plan['rollouts'], 'rollout')}: {size}, {config['max_concurrent']:,} at once",
        "bold",
    )
    if (budget := config.get("max_cost_usd")) is not None:
        yield "budget", money(budget), "bold"
    elif judges or not config["model"].startswith("local/") or url:
        yield "budget", "none: set max_cost_usd to cap what it spends", "$warning"
    if isinstance(prompt := plan["first_task"].get("prompt"), str):
        yield "first task", one_line(prompt, 160), "$muted"
