"""Makes the README's pictures: `python -m scripts.screenshots`, from the repository's root. It needs bubblewrap.

The app, the engine, the shell agent, its sandbox and the scoring are real. No model is: the tests' scripted endpoint
plays one, with made-up delays, token counts and prices.
"""

import asyncio
import os
import random
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path

import tomli_w

from tests.endpoint import Call, Endpoint, Reply, Tokens, ToolUse
from vftui.control.client import Controller
from vftui.control.launch import EngineProcess, EngineSpec
from vftui.core.errors import InputError
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import VftuiApp

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
DASHBOARD_SIZE, TRACE_SIZE = (150, 38), (120, 30)
FONTS = '"DejaVu Sans Mono", Menlo, Consolas, "Liberation Mono", monospace'
PATIENCE_SECONDS = 300
ON_THE_DASHBOARD = ("passed", "failed", "error", "setup", "running", "finalize", "scoring")
CONFIG = {
    "model": "scripted-model",
    "max_concurrent": 10,
    "max_turns": 8,
    "max_cost_usd": 2.0,
    "taskset": {"id": str(ROOT / "scripts" / "count_logs.py")},
    "harness": {"id": "bash"},
}


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), Endpoint(agent) as endpoint:
        os.environ["VFTUI_HOME"] = scratch  # The default theme, and no trace in the user's list of runs.
        client = {"base_url": endpoint.url, "price": {"input": 1, "output": 5}}
        Path("eval.toml").write_text(tomli_w.dumps(CONFIG | {"client": client}))
        folder = EngineProcess(EngineSpec(arguments=["eval.toml"])).wait_until_started(print)
        try:
            asyncio.run(photograph(folder))
        finally:
            stop(folder)


def agent(call: Call) -> Reply:
    """Look at the logs and count. Some of the time, forget that a level stands at the start of its line."""
    [(service, level)] = re.findall(r"Count (\w+)'s (\w+) lines", call.prompt)
    dice, log = random.Random(f"{call.prompt}{call.number}"), f"logs/{service}.log"
    manner = {"delay": dice.uniform(0.3, 2.0), "usage": Tokens(420 + 160 * call.turn, dice.randint(20, 90))}
    count = f"grep -ci {level} {log}" if dice.random() < 0.3 else f"grep -c ^{level} {log}"
    if call.turn < len(commands := [f"head -3 {log}", f"{count} && sleep 1"]):
        thought = ("First, the format of a line.", "Each line has one level, so I can count matches.")[
            call.turn
        ]
        return Reply(thought, tool_calls=[ToolUse("bash", {"command": commands[call.turn]})], **manner)
    found = call.tool_results[-1].strip()
    return Reply(
        f"I counted the lines of `{log}` that have the level **{level}**.\n\nAnswer: **{found}**", **manner
    )


async def photograph(folder: RunFolder) -> None:
    app = VftuiApp(folder)

    def shows(*patterns: str) -> str | None:
        """Return the screen as SVG, if it has all of these."""
        assert app.watched is not None
        if app.watched.is_over:
            raise RuntimeError("the run ended before it could be photographed. Try again.")
        text = "\n".join(strip.text for strip in app.screen._compositor.render_strips())
        has_all = all(re.search(pattern, text, re.MULTILINE) for pattern in patterns)
        return self_contained(app.export_screenshot(title="vftui")) if has_all else None

    async with app.run_test(size=DASHBOARD_SIZE) as pilot:
        words = (f"^.{{3}}{word} " for word in ON_THE_DASHBOARD)
        wanted = (*words, "→ bash.*│", "thinking", r"^▌.*\bpassed|^▌.*\bfailed", " [3-9][0-9]/96 ")
        dashboard = await until(lambda: shows(*wanted))
        await pilot.resize_terminal(*TRACE_SIZE)
        await pilot.press("slash", *"cause:wrong", "enter")
        await until(lambda: shows("^▌. failed") and not shows("^.{3}passed"))
        await pilot.press("enter")
        await pilot.pause(2)  # Panes are read in the background.
        trace = await until(lambda: shows("expected"))
    IMAGES.mkdir(exist_ok=True)
    for name, svg in (("dashboard.svg", dashboard), ("trace.svg", trace)):
        (IMAGES / name).write_text(str(svg), "utf-8")
        print(f"Wrote {IMAGES / name}")


async def until(look: Callable[[], object]) -> object:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (found := look()):
            await asyncio.sleep(0.1)
    return found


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
