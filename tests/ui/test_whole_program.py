"""One sitting with the real program, from `vftui run` to `vftui browse`."""

import pytest

from tests.support import solve, wait_for
from tests.ui.pseudo_terminal import OnTerminal
from vftui.store.run_folders.folder import RunFolder


@pytest.mark.usefixtures("engines_end")
def test_start_filter_read_pause_leave_and_attach_again(project, endpoint, slow_reply):
    endpoint.script = lambda call: solve(call) if call.number < 2 else slow_reply
    project.config(endpoint, num_tasks=4, max_concurrent=1)

    with OnTerminal(project, "run", "config.toml", "-o", "out") as terminal:
        terminal.shows("2/4")
        terminal.shows("running +2-0")
        terminal.type("/phase:running\r").shows("1 of 4")
        terminal.shows("Let me think")
        terminal.type("\r").shows("(?s)Messages.*What is")
        terminal.type("\x1b").shows("1 of 4")
        terminal.type("p").shows("‖ paused")
        terminal.type("q").shows("Leave it running")
        terminal.type("l").shows(r"(?s)\x1b\[\?1049l.*out")
        assert terminal.process.wait(60) == 0
    assert RunFolder(project.path / "out").is_live()

    endpoint.script = solve
    with OnTerminal(project, "browse", "out") as terminal:
        terminal.shows("‖ paused")
        terminal.shows("running +2-0")
        slow_reply.chunk_delay = 0
        terminal.type("p").shows("✓ finished")
        terminal.type("q").shows(r"(?s)\x1b\[\?1049l.*reward")
        assert terminal.process.wait(60) == 0
    wait_for(lambda: not RunFolder(project.path / "out").is_live(), "the engine to end")
    phases = [phase for (phase,) in project.sql("SELECT phase FROM rollouts ORDER BY id")]
    assert phases == ["success"] * 4 and len(endpoint.calls) == 4
