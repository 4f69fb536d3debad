"""The run that a Harbor job becomes."""

import pytest

from tests.harbor.jobs import AGENT, add_trial, config_of, failure, write
from vftui.analysis.comparing.pairing import differences, read_tasks
from vftui.core.errors import InputError
from vftui.engine.importing.run import import_run
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

KEYS = [f"sk-harbor-{number}-0123456789" for number in range(3)]


@pytest.fixture(autouse=True)
def scratch_home(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)


def test_no_key_or_variable_is_stored_and_unknown_usage_stays_unknown(project):
    kwargs = {"llm_kwargs": {"extra_headers": {"Authorization": f"Bearer {KEYS[1]}"}}, "settings": KEYS[2]}
    agent = AGENT | {"env": {"MY_API_KEY": KEYS[0], "PLACE": "a private place"}, "kwargs": kwargs}
    job, crash = project.path / "job", failure("KeyError", message=f"KEY={KEYS[0]} agent")
    add_trial(job, "a", agent=agent, exception_info=crash, files={"verifier/test-stdout.txt": KEYS[1]})
    add_trial(job, "b", agent=agent, files={"agent/trajectory.json": None})
    write(job, {"lock.json": {"trials": [config_of("c", agent)]}})
    stored = (import_run(job, project.path / "out") / "run.db").read_bytes()
    assert [text for text in (*KEYS, "a private place") if text.encode() in stored] == []
    waiting, failed, unrecorded = project.rollouts()
    assert (failed["reward"], failed["error"]["message"]) == (None, "KEY=[redacted] agent")
    assert (unrecorded["reward"], unrecorded["usage"]["agent"]["input_tokens"]) == (1, None)
    assert (waiting["reward"], waiting["error"], waiting["usage"]["agent"]["calls"]) == (None, None, 0)


def test_two_jobs_pair_by_the_files_of_their_tasks(project):
    for task in "abcd":
        add_trial(project.path / "old", task, rewards=int(task == "a"))
        edit = {"task_checksum": "edited"} if task == "d" else {}
        add_trial(project.path / "new", task, source="renamed", **edit)
    old, new = (
        RunFolder(import_run(project.path / name, project.path / f"{name}-run")) for name in ("old", "new")
    )
    with RunReader(old) as first, RunReader(new) as second:
        assert differences(*read_tasks([first, second])) == {0: 1, 1: 2}


def test_a_copy_of_a_trial_is_refused(project):
    for _ in range(2):
        add_trial(project.path / "job", id="one")
    with pytest.raises(InputError, match="count twice"):
        import_run(project.path / "job", project.path / "out")
