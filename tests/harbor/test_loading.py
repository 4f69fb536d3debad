import io
import tarfile
from pathlib import PurePosixPath

import pytest

from tests.harbor.folders import TASKS, copy_task, load
from vftui.core.errors import InputError, TaskError
from vftui.engine.plan.task_cache import entry_of
from vftui.runtimes.artifacts.archives import only_declared
from vftui.tasksets.harbor.grading.verifier import combined, falls_short, read_scores


def test_a_folder_gives_its_prompt_limits_and_needs():
    (task,) = load(
        path=TASKS / "hello", timeout_multiplier=2, build_timeout_multiplier=3, resource_multiplier=2
    )
    data, needs = task.data, task.runtime_needs()
    assert (data.name, data.prompt) == ("vftui/hello", "Write the word `hello` into /app/hello.txt.")
    assert (data.timeout.harness, data.timeout.boot) == (1200, 1800)
    assert (needs.build, needs.cpu, needs.memory, needs.network) == (TASKS / "hello/environment", 2, 4, False)
    assert load(path=TASKS / "hello", ignore_timeouts=True)[0].data.timeout.harness is None


def test_older_keys_are_read():
    (task,) = load(path=TASKS, tasks=["pre*"])
    needs = task.runtime_needs()
    assert (needs.image, needs.memory, needs.network) == ("localhost/vftui-test-bare:1", 1, False)
    assert (task.data.name, task.data.resources.disk) == ("prebuilt", 10)


def test_a_key_follows_the_files_and_not_their_place(tmp_path):
    def key(name, files=None):
        return entry_of(load(path=copy_task(tmp_path / name, "prebuilt", files))[0]).key

    assert key("here") == key("else/where") == key("read", {"README.md": "Notes."})
    edits = ("tests/test.sh", "tests/new.py", "environment/numbers.txt", "instruction.md")
    assert len({key("plain"), *(key(f"edit{n}", {name: "edited"}) for n, name in enumerate(edits))}) == 5


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"task.toml": "environment.gpus = 1"}, "a GPU"),
        ({"task.toml": "environment.os = 'windows'"}, "Windows"),
        ({"task.toml": "environment.network_mode = 'allowlist'"}, "a network allowlist"),
        ({"task.toml": "agent.network_mode = 'no-network'"}, "changes between phases"),
        ({"task.toml": "verifier.environment.gpus = 2"}, "a GPU"),
        ({"task.toml": "verifier.env.A = '${HOME}'"}, "HOME, which it gets only if taskset.allow_env"),
        ({"trajectory.json": "{}"}, "trajectory.json"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
    ],
)
def test_what_cannot_run_is_refused_by_name_for_that_task_only(tmp_path, files, named):
    copy_task(tmp_path / "a", files=files)
    copy_task(tmp_path / "b")
    refused, other = load(path=tmp_path)
    with pytest.raises(TaskError, match=named):
        refused.runtime_needs()
    assert other.runtime_needs().build


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[agent\n", r"task.toml cannot be read.*line 1"),
        ("agent.timeout_sec = 'long'", r"task.toml: agent.timeout_sec"),
        ("environment.memory = 2048", "memory_mb"),
        ("steps = [{name = '../..'}]", "steps.0.name"),
        ("steps = [{name = 'absent'}]", "steps/absent/instruction.md"),
        ("environment.mcp_servers = [{name = 'a'}]", "mcp_servers.0: .* needs a url"),
        (
            "environment.mcp_servers = [{name = 'a', transport = 'stdio'}]",
            "mcp_servers.0: .* needs a command",
        ),
        ("artifacts = ['/app/../etc']", "artifacts.0"),
    ],
)
def test_a_bad_task_file_is_named(tmp_path, text, named):
    with pytest.raises(InputError, match=named):
        load(path=copy_task(tmp_path / "task", files={"task.toml": text}))


def test_a_task_saved_on_windows_reads_the_same(tmp_path):
    folder = copy_task(tmp_path / "task")
    for file in (folder / "task.toml", folder / "instruction.md"):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    data = load(path=folder)[0].data
    assert (data.prompt, data.timeout.harness) == ("Write the word `hello` into /app/hello.txt.", 600)


def test_a_mistyped_name_or_key_is_pointed_out(tmp_path, caplog):
    with pytest.raises(InputError, match="Did you mean 'hello'"):
        load(path=TASKS, tasks=["helo"])
    load(path=copy_task(tmp_path / "task", files={"task.toml": "agent.timeout = 5"}))
    assert "agent.timeout," in caplog.text


def test_a_host_variable_needs_the_configs_leave_and_is_not_in_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "sesame")
    folder = copy_task(tmp_path / "task", files={"task.toml": "environment.env.A = '${WORD:-none}'"})
    assert load(path=folder)[0].runtime_needs().env == {"A": "none"}
    (allowed,) = load(path=folder, allow_env=["WORD"])
    assert allowed.runtime_needs().env == {"A": "sesame"}
    assert "sesame" not in entry_of(allowed).data


def test_a_link_cannot_bring_in_a_file_of_the_host(tmp_path):
    (tmp_path / "private").write_text("mine")
    folder = copy_task(tmp_path / "task")
    (folder / "tests/link").symlink_to(tmp_path / "private")
    with pytest.raises(TaskError, match="tests/link is a link that leaves"):
        load(path=folder)[0].runtime_needs()
    (folder / "instruction.md").unlink()
    (folder / "instruction.md").symlink_to("../private")
    with pytest.raises(InputError, match="is a link that leaves"):
        load(path=folder)


@pytest.mark.parametrize(
    ("name", "text", "key", "scores"),
    [
        ("reward.txt", "0.5\r\n", "reward", {"reward": 0.5}),
        ("reward.json", '{"reward": 1, "tests": 40}', "reward", {"reward": 1, "tests": 40}),
        ("reward.json", '{"passed": true}', "reward", {"reward": 1, "passed": 1}),
        ("reward.json", '{"a": 0.9, "b": 1}', "a", {"a": 0.9, "b": 1}),
    ],
)
def test_reward_files(name, text, key, scores):
    assert read_scores(name, text, key) == scores


@pytest.mark.parametrize(
    "text",
    ["", "nan", "inf", "1 1", "0,5", "{}", "[1]", '{"a": 0.9, "b": 1}', '{"reward": "1"}', '{"reward": null}',
     '{"reward": NaN}', '{"reward": 1, "more": {}}', '{"reward": 0, "reward": 1}'],
)  # fmt: skip
@pytest.mark.parametrize("name", ["reward.txt", "reward.json"])
def test_an_unclear_reward_is_an_error(name, text):
    with pytest.raises(TaskError, match=name):
        read_scores(name, text, "reward")


def test_steps_add_up_as_in_harbor():
    steps = [{"reward": 1, "style": 1}, {"reward": 0.5}]
    assert combined(steps, "mean") == {"reward": 0.75, "style": 0.5}
    assert combined(steps, "final") == {"reward": 0.5}
    bars = (None, 0.5, 0.6, {"style": 0})
    assert [falls_short(steps[1], bar, "reward") for bar in bars] == [False, False, True, True]


def test_only_declared_artifacts_reach_a_separate_verifier():
    packed = io.BytesIO()
    links = {"out/near": "a", "out/far": "/tests/answer", "out/up": "../tests", "out/d": ".", "out/e": "d/.."}
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in ("./out/a", "out/x/b.tmp", "tests/test.sh", "out/../bin/sh", *links, "out/up/test.sh"):
            member = tarfile.TarInfo(name)
            if name in links:
                member.type, member.linkname = tarfile.SYMTYPE, links[name]
            archive.addfile(member)
    kept, _ = only_declared(packed.getvalue(), {PurePosixPath("out"): ["*.tmp"]})
    with tarfile.open(fileobj=io.BytesIO(kept)) as archive:
        assert archive.getnames() == ["out/a", "out/near", "out/d"]
