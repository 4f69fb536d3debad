"""The app's keys that step into a rollout, against a real engine. The shell's needs a real terminal too."""

import threading
import time

import pytest
from textual.events import Paste

from tests.endpoint import Reply, ToolUse
from tests.resume.support import ON_HOST, SHELL_TASKS
from tests.support import solve, stalling, wait_for
from tests.ui.conftest import engines_end, exact_waits, lasting_messages  # noqa: F401 - fixtures
from tests.ui.driving import paste, text, type_slowly, until
from tests.ui.pseudo_terminal import OnTerminal
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import VftuiApp


def test_the_app_hands_its_terminal_to_the_shell_and_takes_it_back(project, endpoint):
    endpoint.script = lambda call: (
        "Done." if call.turn else Reply(tool_calls=[ToolUse("sh", {"command": "cat notes"})])
    )
    project.config(endpoint, SHELL_TASKS, num_tasks=1, harness=ON_HOST, approve=["sh"])
    engine = project.start("run", "config.toml", "--no-ui", "-o", "out")
    wait_for(lambda: endpoint.calls)
    with OnTerminal(project, "browse", "out") as terminal:
        terminal.shows("1 awaiting approval")
        terminal.type("!").shows(r"(?s)runtime of 0-0.*[$#] ")
        terminal.type("echo be$((1+1))fore; sleep 600\r").shows("be2fore")
        terminal.type("\x03").shows(r"[$#] ")
        terminal.type("echo left by hanx\x7fd >notes; exit\r").shows("1 steered")
        assert RunFolder(project.path / "out").is_live()
        terminal.type("A").shows("y allow")
        terminal.type("y").shows("finished")
    assert project.finish(engine).code == 0
    assert "left by hand" in endpoint.calls[1].last
    assert "echo left by hand >notes" in project.rollouts()[0]["interventions"][0]["text"]


def test_a_refusal_stays_on_the_screen_until_enter(project, endpoint):
    endpoint.script = stalling(solve, 0, go_on := threading.Event())
    project.config(endpoint, num_tasks=1)
    engine = project.start("run", "config.toml", "--no-ui", "-o", "out")
    wait_for(lambda: endpoint.calls)
    with OnTerminal(project, "browse", "out") as terminal:
        terminal.shows("thinking")
        RunFolder(project.path / "out").control.unlink()
        terminal.type("!").shows(r"(?s)does not\s+answer.*Press Enter to go back")
        terminal.type("\r").shows("thinking")
    go_on.set()
    assert project.finish(engine).code == 0


@pytest.mark.usefixtures("engines_end")
async def test_allow_deny_say_and_finish_reach_a_real_engine(project, endpoint):
    long = "".join(f"# line {number} [red]\x1b[2J\n" for number in range(30)) + "echo hidden"
    commands = ["echo one | tee notes", long, "echo three"]
    endpoint.script = lambda call: Reply(tool_calls=[ToolUse("sh", {"command": commands[call.turn]})])
    project.config(endpoint, SHELL_TASKS, num_tasks=1, harness=ON_HOST, approve=["sh"])
    assert project.vftui("run", "config.toml", "--detach", "-o", "out").code == 0

    async with VftuiApp(RunFolder(project.path / "out"), time.time).run_test(size=(80, 24)) as pilot:
        await until(lambda: "? sh echo one" in text(pilot))
        await type_slowly(pilot, "Ay")
        await until(lambda: "? sh # line 0" in text(pilot))
        await paste(pilot, "\rM")
        pilot.app.post_message(Paste("Be [b]brief,\nplease."))
        await paste(pilot, "\r")
        await until(lambda: "The message goes to 0-0" in text(pilot))
        await paste(pilot, "A")
        assert "# line 0 [red]␛[2J" in text(pilot) and "17 lines more" in text(pilot)
        await paste(pilot, "G")
        assert "echo hidden" in text(pilot) and "lines more" not in text(pilot)
        await paste(pilot, "nyet another way\r")
        await until(lambda: "echo three" in text(pilot))
        await paste(pilot, "En")
        await paste(pilot, "Ey")
        await until(lambda: "reward 1.00   steered" in text(pilot))

    [rollout] = project.rollouts()
    assert [(each["kind"], each["text"]) for each in rollout["interventions"]] == [
        *(("allow", ""), ("say", "Be [b]brief, please."), ("deny", "yet another way"), ("finish", ""))
    ]
    ran, denied = endpoint.calls[2].tool_results
    assert "one" in ran and "yet another way" in denied and endpoint.calls[2].last == "Be [b]brief, please."


@pytest.mark.usefixtures("engines_end")
async def test_a_forks_held_call_is_decided_beside_its_source(project, endpoint):
    endpoint.script = lambda call: (
        "Done." if call.turn else Reply(tool_calls=[ToolUse("sh", {"command": "echo one >notes"})])
    )
    project.config(endpoint, SHELL_TASKS, num_tasks=1, harness=ON_HOST)
    assert project.run().code == 0
    forking = project.start("fork", "out", "0-0", "--turn", 0, "--approve", "sh", "--no-ui", "-o", "fork")
    wait_for(lambda: project.sql("SELECT 1 FROM rollouts WHERE note LIKE 'awaits approval%'", "fork"))

    async with VftuiApp(RunFolder(project.path / "fork"), time.time).run_test(size=(80, 24)) as pilot:
        await until(lambda: "? sh echo one" in text(pilot))
        await paste(pilot, "C")
        await until(lambda: "source 0-0" in text(pilot) and "A approve" in text(pilot))
        await paste(pilot, "A")
        await until(lambda: "y allow" in text(pilot))
        await paste(pilot, "y")
        await until(lambda: "y allow" not in text(pilot) and pilot.app.screen.watched.is_over)

    assert project.finish(forking).code == 0
    assert project.rollouts("fork")[0]["reward"] == 1
