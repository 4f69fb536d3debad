import pytest
from typer.testing import CliRunner

from tests.ui.runs import StoredRun
from vftui.cli.main import build_app
from vftui.core.timing import Phase


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """`stored(name, [(task data, [reward, or None for an error, ...]), ...])` makes ./runs/name."""
    monkeypatch.chdir(tmp_path)

    def build(name, tasks, reply="320 km.", **options):
        run = StoredRun(
            tmp_path / "runs" / name, len(tasks), len(tasks[0][1]), data=lambda n: tasks[n][0], **options
        )
        for idx, (_, rewards) in enumerate(tasks):
            for number, reward in enumerate(rewards):
                if reward is None:
                    run.rollout(idx, number).fail(Phase.SETUP, "no network")
                else:
                    run.rollout(idx, number).answer(reply).score(reward)
        return run.end().folder

    return build


@pytest.fixture
def vftui():
    """The command line, in this process. It returns stdout, and raises the InputError of bad input."""

    def invoke(*arguments):
        result = CliRunner().invoke(build_app(), list(arguments), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke
