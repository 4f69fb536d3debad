"""Episodes of several traces, on the dashboard and the trace screen."""

import re
import threading
import time

import pytest

from tests.files.kept import FILE, plant
from tests.support import wait_for
from tests.ui.driving import lines, opened, paste, row_strip, text, type_slowly, until
from tests.ui.episodes import env_run, fill_with_games
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.ui.app import VftuiApp
from vftui.ui.document import plain
from vftui.ui.theme import palette_of
from vftui.ui.trace.content.printed import printed
from vftui.ui.trace.content.sections import blocks_of, read
from vftui.ui.trace.content.tabs import Tab, sections_of
from vftui.ui.trace.review import blinded


@pytest.fixture
def games(tmp_path):
    run = fill_with_games(env_run(tmp_path / "games", 8))
    yield run
    run.close()


def outline(pilot):
    return [" ".join(line[1:].split()) for line in lines(pilot)[4:-1] if line.strip()]


async def test_a_row_shows_its_roles_at_80_columns(games):
    async with opened(games) as pilot:
        shown = text(pilot)
        assert "reward  0.000 mean of 2 roles" in shown
        assert "black   -0.500 [-2.091, 1.091]  model-b  $0.0088  1 error  running 8.2s" in shown
        assert "○ 0.00  white -1.00  black 1.00  referee 0.50" in row_strip(pilot, "0-0").text
        assert "! black: the endpoint is down" in row_strip(pilot, "4-0").text
        palette = palette_of(pilot.app.screen)
        colours = {each.text.strip(): each.style.color for each in row_strip(pilot, "5-0")}
        assert colours["· white"] == palette.muted.color
        assert colours["● black"] == palette.phases[Phase.RUNNING].color


async def test_one_key_switches_between_the_tree_and_the_order_of_time(games):
    async with opened(games) as pilot:
        await type_slowly(pilot, "g\r")
        assert outline(pilot)[:7] == [
            "▾ white -1.00",
            *(
                "│ user You open.",
                "│ assistant I take one.",
                "│ user Black took two.",
                "╰ assistant I take three.",
            ),
            *("▾ black 1.00", "│ user White took one."),
        ]
        await type_slowly(pilot, "jjjT")
        assert outline(pilot)[1:5] == [
            *("white assistant I take one.", "black user White took one."),
            *("black assistant I take two.", "white user Black took two."),
        ]
        assert "▌white   user      Black took two." in text(pilot)
        await paste(pilot, "2")
        assert outline(pilot)[3:7] == [
            "▾ black 1.00",
            "│ rewards won 1.00",
            "│ metrics blunders 2",
            "╰ style Very polite.",
        ]
        await paste(pilot, "3")
        assert [line.split()[1] for line in outline(pilot)] == [
            "white",
            "1",
            "2",
            "black",
            "1",
            "2",
            "referee",
            "1",
        ]


GAME = """
import vftui as vf

class Games(vf.Taskset):
    def load(self):
        return [vf.Task(vf.TaskData(idx=0))]

class Players(vf.EnvConfig):
    white: vf.AgentConfig = vf.AgentConfig()
    black: vf.AgentConfig = vf.AgentConfig(model="other")

class Game(vf.Env[Players]):
    async def run(self, task, agents):
        async with agents.white.interaction(task) as white, agents.black.interaction(task) as black:
            for player in (white, black, white):
                await player.turn("Your move.")
        white.trace.record_reward("won", 1)
        black.trace.record_reward("won", -1)
"""


@pytest.mark.long
async def test_a_live_episode_opens_by_time_and_a_message_goes_to_the_agent_under_the_cursor(
    project, endpoint
):
    go_on = threading.Event()
    endpoint.script = lambda call: "I move." if call.model == "test-model" or go_on.wait(60) else "Late."
    project.config(endpoint, GAME)
    engine = project.start("run", "config.toml", "--no-ui", "--json", "-o", "out")
    wait_for(lambda: len(endpoint.calls) == 2)
    async with VftuiApp(RunFolder(project.path / "out"), time.time).run_test(size=(120, 30)) as pilot:
        await until(lambda: "· white  ● black  thinking" in text(pilot))
        await paste(pilot, "\r")
        await until(lambda: "▌black user      Your move." in text(pilot))
        await type_slowly(pilot, "kM")
        assert "Say to white in 0-0" in text(pilot)
        await paste(pilot, "Resign.\r")
        await until(lambda: "white » say" in text(pilot))
        go_on.set()
        await until(lambda: "white 1.00  black -1.00" in text(pilot))
    roles = project.finish(engine).json["roles"]
    assert ["Resign." in str(call.body) for call in endpoint.calls] == [False, False, True]
    assert [(each["model"], each["turns"]) for each in roles.values()] == [("test-model", 2), ("other", 1)]


def test_files_and_logs_stand_under_their_traces(games):
    plant(games.folder, (b"board.txt", FILE, b"white's"), rollout_id=5)
    plant(games.folder, (b"board.txt", FILE, b"black's"), rollout_id=5, trace=1)
    with RunReader(games.folder) as reader:
        view = read(reader, 5, None)
    files, logs = (plain(blocks_of(sections_of(tab, view, 80, 0))) for tab in (Tab.FILES, Tab.LOGS))
    assert re.search(r"(?s)^white  ended.*\+ white's.*\nblack  ! error.*\+ black's", files)
    assert re.search(r"(?s)Nothing was logged.*\nblack  ! error.*the endpoint is down", logs)


def test_a_review_shows_neither_a_roles_reward_nor_the_referee(games):
    with RunReader(games.folder) as reader:
        view = read(reader, 1, None)
    assert "The winner is black." in printed(view) and "reward -1.00" in printed(view)
    blind = printed(blinded(view, 0))
    assert "I take two." in blind and "winner" not in blind and "1.00" not in blind
