"""Drives the app, and reads back what it has drawn."""

import asyncio
import contextlib
import re

from textual._context import active_app, visible_screen_stack
from textual.events import Key
from textual.keys import _character_to_key

from tests.ui.runs import Clock
from vftui.ui.app import VftuiApp
from vftui.ui.dashboard.preview import Preview
from vftui.ui.dashboard.screen import Dashboard

CONTROL_KEYS = {"\r": "enter", "\x1b": "escape", "\x7f": "backspace"}


@contextlib.asynccontextmanager
async def opened(run, size=(80, 24), clock=None):
    async with VftuiApp(run.folder, clock or Clock()).run_test(size=size) as pilot:
        await settle(pilot)
        yield pilot


async def settle(pilot):
    """Wait until the screen shows all that is stored, at the clock's present time."""
    if pilot.app.watched:
        await pilot.app.watched.catch_up()
    await pilot.pause()
    screen = pilot.app.screen
    if isinstance(screen, Dashboard):
        if screen.watched is not pilot.app.watched:  # That of one eval among several.
            await screen.watched.catch_up()
        await until(lambda: screen.is_in_order)
        await pilot.pause()
        await until(lambda: screen.query_one(Preview).is_current)
    await until(lambda: getattr(screen, "is_settled", True))
    await pilot.pause()


async def paste(pilot, characters):
    """Keys that arrive together, as they do over a slow link."""
    for character in characters:
        name = CONTROL_KEYS.get(character) or _character_to_key(character)
        pilot.app.post_message(Key(name, character))
    await pilot.pause()
    await settle(pilot)


async def type_slowly(pilot, characters):
    """Keys that each come once the screen has caught up with the last."""
    for character in characters:
        await paste(pilot, character)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)
    if active_app.get(None):  # What brought the condition about may have more to do.
        await until_idle()


async def until_idle(_least_seconds=0):
    """Wait until no task can go on and the screen is laid out and drawn. Threads and timers are not waited for."""
    loop, app = asyncio.get_running_loop(), active_app.get()
    async with asyncio.timeout(60):
        while True:
            await asyncio.sleep(0)
            if loop._ready:
                continue
            due = [screen for screen in app.screen_stack if screen.is_current and _is_due(screen)]
            if not due or app._exit:  # An app that is closing draws nothing more.
                return
            for screen in due:
                screen._on_timer_update()


def _is_due(screen):
    return screen._layout_required or screen._scroll_required or screen._dirty_widgets or screen._callbacks


def strips(pilot):
    # Without this, a dialog that is due to be drawn would get a blank behind it, and keep that.
    visible_screen_stack.set(pilot.app._background_screens)
    return pilot.app.screen._compositor.render_strips()


def lines(pilot):
    return [strip.text for strip in strips(pilot)]


def text(pilot):
    return "\n".join(lines(pilot))


def row_strip(pilot, name):
    [strip] = [strip for strip in strips(pilot) if f" {name} " in strip.text]
    return strip


def colours(strip):
    """Of the visible text, without the scrollbar."""
    segments = strip.crop(0, strip.cell_length - 1)
    return {segment.style.color.triplet.hex for segment in segments if segment.text.strip()}


def cursor(pilot):
    """The name of the rollout that the cursor is drawn on."""
    [line] = [line for line in lines(pilot) if line.startswith("▌")]
    return line[2:].split()[1]


def names(pilot):
    return [found[1] for line in lines(pilot) if (found := re.match(r".{3}[a-z]+ +(\d+-\d+) ", line))]
