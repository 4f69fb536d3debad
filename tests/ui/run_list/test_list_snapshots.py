import pytest

from tests.ui.listed import CONFIG, fill_with_every_status, read_all, shows
from tests.ui.runs import Clock
from vftui.control.launch import EngineSpec
from vftui.ui.dialogs.starting import StartingScreen

# The keys to press, and what is on the screen once all is drawn.
VIEWS = {
    "runs": (["G", "k", "space", "k", "space", "k"], "Stopped: the budget"),
    "empty": ([], "No runs yet"),
    "help": (["question_mark"], "This screen"),
    "palette": (["colon"], "Theme: light"),
    "configs": (["n"], "gsm8k.toml"),
    "model": (["n", "down", "down", "enter"], "on which model?"),
    "plan": (["n", "enter"], "200 rollouts"),
    "delete": (["j", "j", "d"], "go for good"),
    "refusal": ([], "cannot start"),
}


@pytest.mark.parametrize(
    ("theme", "size"), [("dark", (80, 24)), ("light", (140, 40))], ids=["small", "large"]
)
@pytest.mark.parametrize("view", VIEWS)
def test_view(looks_the_same, tmp_path, monkeypatch, request, view, theme, size):
    monkeypatch.chdir(tmp_path)
    if view != "empty":
        request.addfinalizer(fill_with_every_status(tmp_path).close)
        (tmp_path / "evals").mkdir()
        for name in ("arithmetic.toml", "evals/gsm8k.toml"):
            (tmp_path / name).write_text(CONFIG)
    keys, drawn = VIEWS[view]

    async def prepare(pilot):
        await read_all(pilot)
        if view == "refusal":
            (tmp_path / "typo.toml").write_text(CONFIG.replace("num_tasks", "num_task"))
            await pilot.app.push_screen(StartingScreen(EngineSpec(arguments=["typo.toml"])))
        for key in keys:
            await pilot.press(key)
            if key == "n":
                await shows(pilot, "gsm8k.toml")
        await shows(pilot, drawn)
        await pilot.pause()

    assert looks_the_same(None, size, theme, prepare, Clock(7200))
