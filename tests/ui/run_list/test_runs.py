"""The list of runs, by its keys."""

import re

import pytest

from tests.ui.driving import lines, paste, text, until
from tests.ui.listed import fill_with_every_status, listing, read_all, selected, shows
from tests.ui.runs import StoredRun
from vftui.store.run_folders.catalog import delete_run
from vftui.store.run_folders.folder import RunFolder, RunIsLive
from vftui.ui.app import Leaving
from vftui.ui.compare.screen import CompareScreen
from vftui.ui.run_list.screen import RunsScreen

HOSTILE = "[@click=app.quit]x[bold \x1b]0;t\x07"
INERT = "[@click=app.quit]x[bold ␛]0;t␇"


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = fill_with_every_status(tmp_path)
    yield run
    run.close()


def row(pilot, name):
    [line] = [line for line in lines(pilot) if f" {name} " in line and re.match(r"...[●✓■✗!] ", line)]
    return line[3:].split()


async def test_a_run_with_no_call_has_cost_nothing_once_it_has_ended(tmp_path, live):
    StoredRun(tmp_path / "runs/ended", 1).end()
    begun = StoredRun(tmp_path / "runs/begun", 1)
    async with listing((140, 24)) as pilot:
        assert [row(pilot, name)[-2] for name in ("ended", "begun")] == ["$0.00", "–"]
    begun.close()


async def test_moving_filtering_and_following_a_live_run(live):
    async with listing((140, 24)) as pilot:
        assert row(pilot, "baseline")[-4:] == ["4/4", "0.500", "$0.0048", "2h"]
        for key, name in (
            ("j", "long-prompt"), ("down", "gsm8k-41d7"), ("k", "long-prompt"), ("G", "old-copy"),
            ("g", "gsm8k-b52a"), ("pagedown", "old-copy"), ("pageup", "gsm8k-b52a"),
            ("end", "old-copy"), ("up", "baseline"), ("ctrl+b", "gsm8k-b52a"), ("ctrl+f", "old-copy"),
            ("ctrl+u", "gsm8k-b52a"), ("ctrl+d", "old-copy"), ("home", "gsm8k-b52a"),
        ):  # fmt: skip
            await pilot.press(key)
            assert selected(pilot) == name, key
        await pilot.click("KeyBar", offset=(lines(pilot)[-1].index("/ filter"), 0))
        await pilot.press(*"gpt", "space", "!", "l", "a", "enter")
        assert "1 of 6 runs" in text(pilot) and selected(pilot) == "baseline"
        await pilot.press("slash", "space", "q")
        assert "No run matches" in text(pilot)
        await pilot.press("down", "enter")
        assert "⏎ keep" not in text(pilot)
        await pilot.press("escape")
        assert "6 runs" in text(pilot) and " of 6" not in text(pilot)
        await paste(pilot, "/runs/old")
        assert "1 of 6 runs" in text(pilot) and selected(pilot) == "old-copy"
        await pilot.press("escape")

        live.rollout(7).answer().score(1)
        live.crash()
        await until(lambda: row(pilot, "gsm8k-b52a")[1] == "crashed")
        assert "7/16" in row(pilot, "gsm8k-b52a")


async def test_opening_a_run_and_coming_back(live):
    async with listing(notifications=True) as pilot:
        await pilot.press("G", "enter")
        await shows(pilot, "The run cannot be opened")
        assert "run.db is damaged" in text(pilot)
        pilot.app.clear_notifications()
        await pilot.double_click("RunTable", offset=(20, 1))
        await shows(pilot, "at once")
        await until(lambda: pilot.app.opened is not None)
        assert pilot.app.folder == live.folder
        await pilot.press("escape")
        assert isinstance(pilot.app.screen, RunsScreen)
        await pilot.press("q")
    assert (pilot.app.return_value, pilot.app.folder) == (Leaving.DETACH, None)
    assert live.folder.is_live()


async def test_marks_choose_what_is_compared(live):
    async with listing() as pilot:
        await pilot.press("c")
        assert isinstance(pilot.app.screen, RunsScreen)
        await pilot.press("G", "space", "k", "space", "g", "space")
        await pilot.click("RunTable", offset=(1, 4))
        await pilot.pause()
        assert [line[1] for line in lines(pilot)[2:8]] == ["•", " ", " ", "•", "•", " "]
        await pilot.press("g", "space")
        assert [line[1] for line in lines(pilot)[2:8]] == [" ", " ", " ", "B", "A", " "]
        await pilot.press("c")
        await until(lambda: isinstance(pilot.app.screen, CompareScreen))
        await shows(pilot, "baseline")
        await shows(pilot, "+0.250")
        await pilot.press("escape", "escape")
        assert {line[1] for line in lines(pilot)[2:8]} == {" "}


async def test_deleting_asks_first_and_takes_only_the_runs_own_files(live, tmp_path):
    shared = tmp_path / "runs" / "baseline"
    for name in ("notes.txt", "run.db.backup"):
        (shared / name).write_text("mine")
    async with listing() as pilot:
        await pilot.press("d")
        assert isinstance(pilot.app.screen, RunsScreen)
        await pilot.press("G", "k", "d", "enter")
        assert isinstance(pilot.app.screen, RunsScreen) and (shared / "run.db").exists()
        await pilot.press("d", "y")
        await shows(pilot, "5 runs")
        await pilot.press("delete", "y")
        await shows(pilot, "4 runs")
    assert sorted(path.name for path in shared.iterdir()) == ["notes.txt", "run.db.backup"]
    assert not (tmp_path / "runs" / "old-copy").exists()
    with pytest.raises(RunIsLive):
        delete_run(RunFolder(live.folder.path))
    assert live.folder.database.exists()


async def test_keys_that_come_together_go_to_the_screen_that_the_first_opens(live, tmp_path):
    async with listing() as pilot:
        await paste(pilot, "Gkdn")
        assert [type(screen) for screen in pilot.app.screen_stack] == [RunsScreen]
        await paste(pilot, "\r/reward=0 dy")
        assert "/ reward=0 dy" in text(pilot) and pilot.app.folder.path.name == "baseline"
        await paste(pilot, "\x1b\x1bdy")
        await shows(pilot, "5 runs")
    assert not (tmp_path / "runs" / "baseline").exists()


async def test_foreign_text_is_inert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    StoredRun(tmp_path / "runs" / HOSTILE, model=f"[/]{HOSTILE}").end()
    (tmp_path / f"{HOSTILE}.toml").write_text('model = "[/]\\u001b"\ntaskset = "x"')
    async with listing((140, 24), notifications=True) as pilot:
        assert f"[/]{INERT}" in text(pilot) and f"runs/{INERT}" in text(pilot)
        assert "cost" not in lines(pilot)[1].split()  # No run has one.
        await pilot.press("d")
        assert f"runs/{INERT}" in text(pilot) and "\x1b" not in text(pilot)
        await pilot.press("y")
        await shows(pilot, f"Deleted runs/{INERT}")
        await read_all(pilot)
        await pilot.press("n")
        await shows(pilot, f"{INERT}.toml")
        assert "[/]␛" in text(pilot) and "\x1b" not in text(pilot)


async def test_help_and_the_palette_come_from_the_bindings(live):
    async with listing((140, 40)) as pilot:
        for key in ("question_mark", "f1"):
            await pilot.press(key)
            assert all(binding.tooltip in text(pilot) for binding in RunsScreen.BINDINGS)
            assert re.search(r"↓ j +Next run", text(pilot))
            await pilot.press(key)
            assert isinstance(pilot.app.screen, RunsScreen)
        await pilot.press("ctrl+p")
        assert all(binding.tooltip in text(pilot) for binding in RunsScreen.BINDINGS)
        await paste(pilot, "dele")
        await pilot.press("enter")  # The run is live, so this is listed but cannot be chosen.
        assert "Commands" in text(pilot)
        await pilot.press("escape", "colon", *"last", "enter")
        await until(lambda: isinstance(pilot.app.screen, RunsScreen) and selected(pilot) == "old-copy")


def test_with_no_terminal_it_prints_the_list(project):
    StoredRun(project.path / "runs" / "baseline").end()
    result = project.vftui()
    assert result.code == 0
    assert re.fullmatch(
        r"run +age +status +taskset +model .*\nbaseline .* finished .* my-model .*\n", result.stdout
    )
