"""Makes the README's pictures: the real app, on a real run of the quickstart, caught half-way."""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path

from textual.pilot import Pilot

from vftui.control.client import Controller
from vftui.control.launch import EngineProcess, EngineSpec
from vftui.core.errors import InputError
from vftui.store.folder import RunFolder
from vftui.ui.app import Leaving, VftuiApp

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
DASHBOARD_SIZE, TRACE_SIZE = (140, 28), (110, 18)
FONTS = '"DejaVu Sans Mono", Menlo, Consolas, "Liberation Mono", monospace'
PATIENCE_SECONDS = 1200


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["VFTUI_HOME"] = scratch  # The default theme, and no trace in the user's list of runs.
        engine = EngineProcess(EngineSpec(arguments=[str(ROOT / "sample_configs" / "quickstart.toml")]))
        folder = engine.wait_until_started(print)
        try:
            asyncio.run(photograph(folder))
        finally:
            stop(folder)


async def photograph(folder: RunFolder) -> None:
    app = VftuiApp(folder)

    def half_done() -> bool:
        assert app.watched is not None
        if app.watched.is_over:
            raise RuntimeError("the run ended before it could be photographed")
        summary = app.watched.summary
        return summary is not None and summary.rollouts.scored >= summary.rollouts.total / 2

    async with app.run_test(size=DASHBOARD_SIZE) as pilot:
        await until(half_done)
        dashboard = await picture(pilot)
        half_done()
        await pilot.resize_terminal(*TRACE_SIZE)
        await pilot.press("g", "enter")
        trace = await picture(pilot)
    IMAGES.mkdir(exist_ok=True)
    for name, svg in (("dashboard.svg", dashboard), ("trace.svg", trace)):
        (IMAGES / name).write_text(svg, "utf-8")
        print(f"Wrote {IMAGES / name}")


async def until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.25)


async def picture(pilot: Pilot[Leaving]) -> str:
    await pilot.pause(2)  # Panes are read in the background.
    return self_contained(pilot.app.export_screenshot(title="vftui"))


def self_contained(svg: str) -> str:
    """Rich links to a web font, which a README cannot load. Installed ones stand in for it."""
    svg = re.sub(r"@font-face\s*\{.*?\}\s*|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", FONTS).replace("<svg ", '<svg xml:space="preserve" ', 1)
    # At this size their cells are as wide as those that Rich laid out.
    return svg.replace("font-size: 20px;", "font-size: 20.264px; text-rendering: geometricPrecision;")


def stop(folder: RunFolder) -> None:
    with Controller(folder) as controller, suppress(InputError):
        controller.send("stop")
    while folder.is_live():
        time.sleep(0.1)


if __name__ == "__main__":
    main()
