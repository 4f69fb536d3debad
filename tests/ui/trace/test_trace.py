import itertools
import re
import time
from pathlib import Path

from tests.endpoint import Reply
from tests.ui.driving import lines, paste, settle, strips, text, until
from tests.ui.pseudo_terminal import OnTerminal
from tests.ui.traces import add, agent_run, judged, press, record, second_attempt, trace_of
from vftui.core.errors import Error
from vftui.core.messages import AssistantMessage, Tool, ToolCall, ToolMessage, UserMessage
from vftui.core.text import to_json_text
from vftui.core.timing import Phase

HOSTILE = "[/b][@click=app.quit]\x1b]0;x\x07\x9b\u202e[b x"
INERT = "[/b][@click=app.quit]␛]0;x␇��[b x"


def selected(pilot):
    [line] = [line for line in lines(pilot) if line.startswith("▌")]
    return " ".join(line[1:48].split())


def toasts(pilot):
    return [toast.message for toast in pilot.app._notifications]


def assert_inert(pilot, times):
    assert text(pilot).count(INERT) >= times
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text(pilot))
    styles = [segment.style for strip in strips(pilot)[:-1] for segment in strip if segment.style]
    assert not any("@click" in style.meta for style in styles)


async def test_the_outline_moves_and_folds(new_run):
    async with trace_of(agent_run(new_run(4)), (140, 24)) as pilot:
        for keys, line in (
            (["j", "down", "k"], "user ▣ Fix"),
            (["G", "up"], "assistant I removed"),
            (["g", "ctrl+d", "ctrl+u", "pagedown"], "reward 0.50"),
            (["ctrl+b"], "system"),
            (["ctrl+f"], "reward 0.50"),
            (["right", "left", "g", "end"], "reward 0.50"),
            (["pageup", "J", "J", "K"], "user ▣ Fix"),
            (["l", "G"], "reward 0.50"),
            (["home", "h", "j", "j", "j", "j", "j"], "│ user Find where"),
            (["z"], "▸ branch 2 · subagent · 2 turns"),
        ):
            await press(pilot, *keys)
            assert selected(pilot).startswith(line), keys
        for key, shown in (("enter", True), ("Z", False), ("Z", True)):
            assert ("Find where" in text(pilot)) is not shown
            await press(pilot, key)
        await pilot.click(pilot.app.screen.pane.outline, offset=(20, 4))
        assert selected(pilot).startswith("tool ≠ 1 failed")
        assert re.search(r"0\.4s.*this attempt's differed.*0\.7s", text(pilot), re.DOTALL)
        await pilot.double_click(pilot.app.screen.pane.outline, offset=(10, 5))
        assert "▸ branch 2" in text(pilot)


async def test_a_narrow_screen_shows_one_pane_and_each_tab_is_a_key_away(new_run, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with trace_of(agent_run(new_run(4)), (80, 30)) as pilot:
        for key, shown, hidden in (
            ("j", "▌user", "image/png"),
            ("enter", "▣ image: image/png, 3.0 kB", "▌"),
            ("o", "▌user", "image/png"),
            ("right", "image/png", "▌"),
            ("tab", "rejected: the reply holds no verdict", "image/png"),
            ("3", "replayed from call 1 of attempt 1", "verdict"),
            ("4", "4 agent failed 429", "temperature"),
            ("5", "Run a command.", "429"),
            ("7", "SandboxError: the sandbox died", "Run a command."),
            ("shift+tab", "Cloning into", "sandbox"),
            ("1", "image/png", "Cloning"),
        ):
            await press(pilot, key)
            assert shown in text(pilot) and hidden not in text(pilot), key
        await pilot.click(pilot.app.screen._tabs, offset=(lines(pilot)[2].index("Scores"), 0))
        await settle(pilot)
        assert re.search(r"tests_pass +0\.50.*expected +a lazy import.*given +the import", text(pilot), re.S)


async def test_other_rollouts_failures_and_attempts(new_run):
    ended_on = []
    async with trace_of(agent_run(new_run(4)), (100, 24), dismissed=ended_on.append) as pilot:
        await press(pilot, "7", "j", "enter")
        assert "attempt 1 of 2" in lines(pilot)[0] and "A first try." in text(pilot)
        await press(pilot, "escape")
        assert "attempt 2 of 2" in lines(pilot)[0]
        for key, task in (("[", 0), ("}", 2), ("}", 3), ("{", 2), ("[", 1), ("]", 2)):
            await press(pilot, key)
            assert lines(pilot)[0].startswith(f" task {task} ")
        assert toasts(pilot) == ["There is no earlier rollout."]
        await press(pilot, "6")
        assert 'File "tasks.py", line 31' in text(pilot)
        await press(pilot, "escape")
        assert ended_on == [3]


async def test_search_opens_folds_and_steps_through_matches(new_run):
    def current():
        found = (
            part
            for strip in strips(pilot)
            for part in strip.crop(0, 139)
            if part.style and part.style.reverse
        )
        return "".join(part.text for part in found).strip()

    async with trace_of(agent_run(new_run(4)), (140, 20)) as pilot:
        await press(pilot, "Z")
        await paste(pilot, "/.PY")
        assert not (pilot.app.focused.show_vertical_scrollbar or pilot.app.focused.allow_vertical_scroll)
        await press(pilot, "down")
        assert "2 of 4" in text(pilot)
        await press(pilot, "up", "enter")
        assert "1 of 4" in text(pilot) and current() == ".py"
        await press(pilot, "n")
        assert "2 of 4" in text(pilot) and selected(pilot).startswith("│ tool app/models.py")
        await press(pilot, "N", "N")
        assert "4 of 4" in text(pilot) and "sed -i" in selected(pilot) and current() == ".py"
        await press(pilot, "2")
        await paste(pilot, "/a/b")
        assert "a/b" in text(pilot)
        await press(pilot, "enter")
        assert "no match" in text(pilot)
        await press(pilot, "1", "escape")
        assert "no match" not in text(pilot) and not current() and "Messages" in text(pilot)


async def test_a_live_trace_is_followed_unless_the_reader_scrolls_up(new_run):
    run = new_run(1)
    rollout = run.rollout(0).answer("step\n" * 40 + "first").reach(Phase.RUNNING)

    async def grow(reply):
        rollout.say(UserMessage(content="go on"), AssistantMessage(content=reply))
        run.commit()
        await settle(pilot)

    async with trace_of(run.commit(), (80, 24)) as pilot:
        await grow("second")
        assert "second" in text(pilot)
        await press(pilot, "k")
        before = [line[:-1] for line in lines(pilot)[2:]]
        await grow("third")
        assert [line[:-1] for line in lines(pilot)[2:]] == before
        await press(pilot, "G")
        rollout.score(0, expected="320", given=None)
        await grow("fourth")
        assert re.search(r"reward 0\.00 +cause wrong +expected 320 +given \(nothing\)", lines(pilot)[1])
        assert re.search(r"fourth.*not a pass.*correct +0\.00", text(pilot), re.DOTALL)


async def test_a_5_mb_message_and_1000_turns_can_be_read_and_copied(new_run, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run, reply = new_run(2), "opening " + "many words " * 460_000 + "closing"
    run.rollout(0).answer(reply).score(1)
    long = run.rollout(1)
    for turn in range(1000):
        long.say(UserMessage(content="more"), AssistantMessage(content=f"reply {turn}"))
    long.score(1)
    async with trace_of(run.end(), (80, 24)) as pilot:
        assert "opening many words" in text(pilot)
        await press(pilot, "G")
        assert "closing" in text(pilot)
        await press(pilot, "K", "y")
        await until(lambda: pilot.app.clipboard)
        assert Path(pilot.app.clipboard).read_text() == reply
        await press(pilot, "]", "o", "G", "k")
        assert selected(pilot) == "assistant reply 999"
        await press(pilot, "enter")
        assert "turn 1000" in text(pilot)


async def test_a_long_message_is_wrapped_to_its_end_though_the_machine_holds_the_app_up(new_run, monkeypatch):
    delays = itertools.count(step=0.002)
    monkeypatch.setattr("textual._time.get_time", lambda: time.monotonic() + next(delays))
    run = new_run(1)
    run.rollout(0).answer("many words " * 100_000 + "closing").score(1)
    async with trace_of(run.end(), (80, 24)) as pilot:
        await press(pilot, "G")
        assert "closing" in text(pilot)


async def test_foreign_text_is_inert_in_every_tab_and_on_the_clipboard(new_run):
    run = new_run(1, model=HOSTILE, title=HOSTILE)
    calls = [
        ToolCall(id="a", name=HOSTILE, arguments=to_json_text({HOSTILE: HOSTILE, "command": HOSTILE})),
        ToolCall(id="b", name="raw", arguments=HOSTILE),
    ]
    rollout = second_attempt(run, problem=HOSTILE)
    add(rollout, UserMessage(content=HOSTILE))
    add(rollout, UserMessage(content=HOSTILE), None, label=HOSTILE)
    sent = {"model": HOSTILE, "sampling": {HOSTILE: HOSTILE}, "dropped": [HOSTILE], "finish_reason": HOSTILE}
    sent["tools"] = [Tool(name=HOSTILE, description=HOSTILE)]
    add(
        rollout,
        AssistantMessage(content=HOSTILE, reasoning_content=HOSTILE, tool_calls=calls),
        at=2,
        call=sent,
    )
    add(rollout, ToolMessage(tool_call_id="a", content=HOSTILE), original=UserMessage(content=HOSTILE))
    record(rollout, 3, 4, label=HOSTILE, error=Error(HOSTILE, HOSTILE))
    judged(rollout, 5, HOSTILE, HOSTILE, HOSTILE)
    rollout.trace.log(HOSTILE, HOSTILE)
    rollout.trace.stamp(expected=HOSTILE, **{HOSTILE: HOSTILE})
    rollout.trace.stop(HOSTILE)
    rollout.fail(Phase.SCORING, HOSTILE, HOSTILE)
    async with trace_of(run.end(), (200, 56)) as pilot:
        for tab, times in zip("1234567", (19, 9, 11, 3, 5, 9, 7), strict=True):
            await press(pilot, tab)
            assert_inert(pilot, times)
        await press(pilot, "1", "j", "y")
        await until(lambda: pilot.app.clipboard == INERT)
        assert toasts(pilot) == [f"Copied {len(INERT)} characters."]
        await press(pilot, "Y")
        await until(lambda: pilot.app.clipboard.count(INERT) > 10)
        assert "\x1b" not in pilot.app.clipboard


def test_a_real_reply_streams_and_the_pager_gets_clean_text(project, endpoint, engines_end):
    endpoint.script = Reply("\x1b]0;title\x07 Let me think. " * 4000, chunk_delay=0.05)
    project.config(endpoint, num_tasks=1)
    # Ctrl+C in a pager reaches the app too, and must not stop the run.
    project.env["PAGER"] = "sh -c 'cat > paged; kill -INT $PPID; echo the pager ends'"
    with OnTerminal(project, "run", "config.toml", "-o", "out", size=(80, 24)) as terminal:
        terminal.shows("running +0-0")
        terminal.type("\r").shows("(?s)Messages.*␛]0;title␇ Let me think.*▌")
        terminal.type("y").shows(r"\x1b\]52;c;")
        terminal.type("v").shows("(?s)the pager ends.*Messages")
        terminal.type("3").shows("in flight")
        terminal.type("?").shows("Search this tab")
    paged = (project.path / "paged").read_text()
    assert "What is" in paged and "␛]0;title␇ Let me think" in paged and "\x1b" not in paged


async def test_a_reward_a_rounding_error_short_of_the_threshold_is_a_pass(new_run):
    run = new_run(1)
    run.rollout(0).answer().score(0.7 + 0.2 + 0.1)
    async with trace_of(run.end()) as pilot:
        await press(pilot, "2")
        assert "a pass" in text(pilot) and "not a pass" not in text(pilot)
