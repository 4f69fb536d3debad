import shutil

import pytest

from tests.harbor.folders import commit, copy_task, listing, load, serving, write_registry
from vftui.config.reading.load import load_config
from vftui.core.errors import InputError
from vftui.plugins import registry

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def repository(tmp_path):
    copy_task(tmp_path / "repo/tasks/hello")
    copy_task(tmp_path / "repo/tasks/-prebuilt *", "prebuilt")
    return tmp_path / "repo"


def prompts(tasks):
    return [task.data.prompt.split()[0] for task in tasks]


def from_config(**taskset):
    config = load_config(None, {"model": "openai/m", "taskset": taskset, "harness": {"id": "null"}}).taskset
    return list(registry.resolve(registry.TASKSET, config.id)(config).load())


def test_a_repository_stays_at_its_commit_until_refreshed(repository):
    first, url = commit(repository), repository.as_uri()
    assert [task.data.origin for task in load(path=url)] == [f"{url}@{first}"] * 2
    (repository / "tasks/hello/instruction.md").write_text("Edited.")
    commit(repository)
    assert prompts(load(path=url)) == ["Sort", "Write"]
    assert prompts(load(repo=url, refresh=True)) == prompts(load(path=url)) == ["Sort", "Edited."]
    assert prompts(load(repo=f"{url}@{first[:8]}")) == ["Sort", "Write"]


def test_terminal_bench_comes_from_a_registry_and_then_from_the_cache(tmp_path, repository):
    pinned, url = commit(repository), repository.as_uri()
    (repository / "tasks/hello/instruction.md").write_text("Edited.")
    commit(repository)
    write_registry(
        tmp_path,
        listing("terminal-bench", "2.0", url, pinned, "tasks/hello", "tasks/-prebuilt *"),
        listing("terminal-bench", "10.0", url, None, "tasks/hello"),
    )
    with serving(tmp_path) as address:
        keys = {"registry_url": f"{address}/registry.json"}
        assert prompts(from_config(id="primeintellect/terminal-bench-2", **keys)) == ["Write", "Sort"]
        assert prompts(load(dataset="terminal-bench", **keys)) == ["Edited."]
    shutil.rmtree(repository)
    assert prompts(from_config(id="terminal-bench-2", **keys)) == ["Write", "Sort"]
    with pytest.raises(InputError, match=r"versions of terminal-bench are: 2.0, 10.0"):
        load(dataset="terminal-bench@3", **keys)


def test_a_repository_may_hold_its_own_registry(repository):
    write_registry(repository, listing("few", "1", None, None, "tasks/hello"))
    commit(repository)
    assert prompts(load(repo=repository.as_uri(), dataset="few")) == ["Write"]
    assert prompts(load(registry_path=repository / "registry.json", dataset="few")) == ["Write"]


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("git_url", "--upload-pack=touch MARK", "not a git address"),
        ("git_url", "ext::sh -c touch% MARK", "not a git address"),
        ("git_url", "ssh://-oProxyCommand=touch MARK/x", "not a git address"),
        ("git_commit_id", "--upload-pack=touch MARK", "not a commit"),
        ("git_commit_id", "main:refs/heads/other", "not a commit"),
        ("git_commit_id", "0" * 40, "cannot download"),
        ("path", "../repo/tasks/hello", "not a path inside"),
        ("path", "--help", "has no --help/task.toml"),
        ("path", "link", "leaves the repository"),
    ],
)
def test_a_registrys_words_are_data(tmp_path, repository, key, value, named):
    (repository / "link").symlink_to(repository / "tasks/hello")
    dataset = listing("set", "1", repository.as_uri(), commit(repository), "tasks/hello")
    dataset["tasks"][0][key] = value.replace("MARK", str(tmp_path / "mark"))
    with pytest.raises(InputError, match=named):
        load(dataset="set", registry_path=write_registry(tmp_path, dataset))
    assert not (tmp_path / "mark").exists()


SUBCLASSES = {
    "ours": """
from vftui.tasksets.harbor import HarborTaskset

class Mine(HarborTaskset):
    dataset = "mine"
""",
    "theirs": """
from typing import Literal
import verifiers.v1 as vf
from verifiers.v1.tasksets.harbor import HarborConfig, HarborTask, HarborTaskset

class MineConfig(HarborConfig):
    dataset: Literal["mine"] = "mine"

class Mine(HarborTaskset, vf.Taskset[HarborTask, MineConfig]):
    pass
""",
}


@pytest.mark.parametrize("style", SUBCLASSES)
def test_a_subclass_that_only_names_a_dataset_is_a_taskset(tmp_path, repository, style):
    (tmp_path / f"harbor_{style}.py").write_text(SUBCLASSES[style])
    file = write_registry(repository, listing("mine", "1", None, None, "tasks/hello"))
    try:
        tasks = from_config(id=str(tmp_path / f"harbor_{style}.py"), registry_path=str(file))
    finally:
        registry.alias_verifiers(False)
    assert prompts(tasks) == ["Write"]


def test_a_hub_dataset_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="uv tool install harbor"):
        load(dataset="someone/tasks@3")
