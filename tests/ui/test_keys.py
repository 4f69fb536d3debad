"""The keys that move about, and the second spellings of keys whose effects other tests check."""

import re

from textual.containers import VerticalScroll
from textual.widgets import Input, OptionList

from tests.ui.driving import cursor, opened, settle, text, until
from tests.ui.listed import CONFIG, listing, shows
from tests.ui.traces import press
from vftui.control.launch import EngineSpec
from vftui.ui.dialogs.help import HelpScreen, Page
from vftui.ui.dialogs.questions import Confirm, QuitDialog
from vftui.ui.dialogs.starting import StartingScreen
from vftui.ui.document import Block
from vftui.ui.run_list.new_run import ConfigPicker, PlanScreen
from vftui.ui.widgets import bars as key_bar
from vftui.ui.widgets.text_view import TextView


async def test_a_page_of_text(every_phase):
    async with opened(every_phase) as pilot:
        await pilot.app.push_screen(Page("Numbers", [Block(str(number)) for number in range(100)]))
        view = pilot.app.screen.query_one(TextView)
        await until(lambda: view.max_scroll_y > 50 and not view.is_busy)
        for down, up in (
            ("down", "up"), ("j", "k"), ("pagedown", "pageup"), ("ctrl+f", "ctrl+b"), ("space", "b"),
            ("ctrl+d", "ctrl+u"), ("end", "g"), ("G", "home"),
        ):  # fmt: skip
            await press(pilot, down)
            assert view.scroll_offset.y > 0, down
            await press(pilot, up)
            assert view.scroll_offset.y == 0, up


async def test_help_scrolls_and_closes(every_phase):
    async with opened(every_phase) as pilot:
        await press(pilot, "?")
        box = pilot.app.screen.query_one(VerticalScroll)
        for down, up in (("j", "k"), ("space", "g"), ("G", "g")):
            await pilot.press(down)
            await until(lambda: box.scroll_offset.y > 0)
            await pilot.press(up)
            await until(lambda: box.scroll_offset.y == 0)
        for key in ("escape", "q"):
            await press(pilot, key)
            assert not isinstance(pilot.app.screen, HelpScreen | QuitDialog), key
            await press(pilot, "?")


async def test_the_palette_and_a_short_list(every_phase):
    async with opened(every_phase) as pilot:
        for opener, down, up in ((":", "ctrl+n", "up"), (":", "pagedown", "pageup"), ("s", "j", "k")):
            await press(pilot, opener, down)
            options = pilot.app.screen.query_one(OptionList)
            assert options.highlighted > 0, down
            await press(pilot, up)
            assert options.highlighted == 0, up
            await press(pilot, "escape")


async def test_a_question_is_answered_with_arrows_or_dismissed(every_phase):
    async with opened(every_phase) as pilot:
        answers = []
        for keys in (["left", "enter"], ["right", "h", "l", "enter"], ["enter"], ["left", "escape"]):
            await pilot.app.push_screen(Confirm("Sure?", "", yes="do it", no="leave it"), answers.append)
            await pilot.pause()
            await press(pilot, *keys)
        assert answers == [True, True, False, False]
        await press(pilot, "ctrl+q")
        assert isinstance(pilot.app.screen, QuitDialog)


async def test_up_and_down_move_the_cursor_while_a_filter_is_typed(every_phase):
    async with opened(every_phase) as pilot:
        await pilot.press("g", "/", "down", "down", "up")
        await settle(pilot)
        assert isinstance(pilot.app.focused, Input) and cursor(pilot) == "0-1"


async def test_an_answer_gives_the_key_bar_back(every_phase, monkeypatch):
    async with opened(every_phase) as pilot:
        pilot.app.screen.say("First.")
        await until(lambda: "First." in text(pilot) and "/ filter" not in text(pilot))
        monkeypatch.setattr(key_bar, "_ANSWER_SECONDS", 0.01)
        pilot.app.screen.say("Second.")
        await until(lambda: "/ filter" in text(pilot))


async def test_a_benchmark_asks_for_a_model_and_then_shows_its_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("question,answer\nTwo and two?,4\n")
    async with listing() as pilot:
        chosen = []
        await pilot.app.push_screen(ConfigPicker(), chosen.append)
        await shows(pilot, "grade-school")
        await pilot.press("enter")
        await shows(pilot, "Run gsm8k on which model?")
        pilot.app.screen.query_one("Input").value = "ollama/small --taskset.path 'q.csv'"
        await pilot.press("enter")
        await shows(pilot, "protocol gsm8k/1")
        await pilot.press("y")
        await until(lambda: chosen)
        assert chosen[0].arguments == ["gsm8k", "-m", "ollama/small", "--taskset.path", "q.csv"]


async def test_a_plan_is_declined_and_a_refusal_acknowledged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "eval.toml").write_text(CONFIG)
    async with listing() as pilot:
        answers = []
        price = ["--client.price", '{"input": 1, "output": 2}', "--sampling.max_tokens", "500"]
        for key, flags, said in (
            ("n", [], "200 rollouts: 50 tasks × 4"),
            ("escape", ["-m", "a", "-m", "b", *price], "400 rollouts in 2 evals"),
        ):
            await pilot.app.push_screen(PlanScreen("eval.toml", ["eval.toml", *flags]), answers.append)
            await shows(pilot, said)
            assert len(re.findall(r" [ab]  \$[\d.]+ to \$0\.2", text(pilot))) == 2 * bool(flags)
            await pilot.press(key)
        await pilot.app.push_screen(StartingScreen(EngineSpec(arguments=["absent.toml"])), answers.append)
        await shows(pilot, "no config file")
        await pilot.press("enter")
        await until(lambda: len(answers) == 3)
    assert (answers, (tmp_path / "runs").exists()) == ([False, False, None], False)
