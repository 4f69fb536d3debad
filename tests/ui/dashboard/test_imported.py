"""The app on an imported run whose source gives no usage and no times."""

import asyncio

import pytest

from tests.importing.lines import failure, imported, old_trace
from tests.ui.driving import opened, paste, text


@pytest.mark.long
async def test_it_shows_the_source_and_no_zero_for_what_is_unknown(tmp_path):
    bare = {"calls": None, "timing": {}}
    lines = old_trace(0, **bare), old_trace(1, errors=[failure()], **bare)
    run = await asyncio.to_thread(imported, tmp_path, *lines)
    async with opened(run, (120, 40)) as pilot:
        await paste(pilot, "Rr")  # Neither a resume nor a retry is offered, so no dialog hides the dashboard.
        screens = [text(pilot)]
        for keys in ("m", "\x1bi", "\x1b\r", "3", "4"):
            await paste(pilot, keys)
            screens.append(text(pilot))
    assert "imported from verifiers 0.2.1" in screens[0] and "? in ? out" in screens[0]
    assert "traces.jsonl" in "".join(screens[2].split())  # Its long path may wrap at any letter.
    assert "It is 0." in screens[3]
    assert any("the source gives none" in each for each in screens)
    wrong = ("0ms", "$0", "no reply", "resume", "retry", "at once", "not started", "endpoint's defaults")
    assert [(word, each) for each in screens for word in wrong if word in each] == []
