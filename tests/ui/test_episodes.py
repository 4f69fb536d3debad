"""Episodes of several traces, on the dashboard and the trace screen."""

import pytest

from tests.ui.driving import lines, opened, paste, row_strip, settle, text, type_slowly
from tests.ui.episodes import env_run, fill_with_games
from vftui.core.timing import Phase
from vftui.store.reader import RunReader
from vftui.ui.theme import palette_of
from vftui.ui.trace.printed import printed
from vftui.ui.trace.review import blinded
from vftui.ui.trace.sections import read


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


async def test_stepping_in_goes_to_the_agent_under_the_cursor(games, monkeypatch):
    sent = []

    async def send(command, value):
        sent.append((command, value))
        return ""

    async with opened(games) as pilot:
        monkeypatch.setattr(pilot.app.watched, "send", send)
        await type_slowly(pilot, "gjjjjj\r")
        assert "▾ white  idle" in text(pilot) and "▾ black  ● running" in text(pilot)
        await type_slowly(pilot, "gjM")
        assert "Say to white in 5-0" in text(pilot)
        await type_slowly(pilot, "hi\rGE")
        assert "Finish black in 5-0 now?" in text(pilot)
        await pilot.press("y")
        await settle(pilot)
    assert sent == [
        ("say", {"rollout": "5-0", "trace": 0, "text": "hi"}),
        ("finish", {"rollout": "5-0", "trace": 1}),
    ]


def test_a_review_shows_neither_a_roles_reward_nor_the_referee(games):
    with RunReader(games.folder) as reader:
        view = read(reader, 1, None)
    assert "The winner is black." in printed(view) and "reward -1.00" in printed(view)
    blind = printed(blinded(view, 0))
    assert "I take two." in blind and "winner" not in blind and "1.00" not in blind
