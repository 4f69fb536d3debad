"""A task's identity, its newer fields, and the views of a taskset."""

import itertools
import random
from pathlib import Path

import pytest
from pydantic import ConfigDict

import vftui as vf
from vftui.core.text import content_key
from vftui.engine.plan.task_cache import entry_of


class OwnMeanings(vf.TaskData):
    id: int | None = None
    skills: list[str] = []
    artifacts: dict[str, str] = {}


class Open(vf.TaskData):
    model_config = ConfigDict(extra="allow")


class Computed(vf.TaskData):
    @property
    def id(self):
        return f"task-{self.idx}"


@pytest.mark.parametrize(
    ("data", "identity"),
    [
        (vf.TaskData(idx=0, prompt=None), {"prompt": None}),
        (vf.TaskData(prompt="a", timeout={"agent": 5}), {"prompt": "a", "timeout": {"harness": 5.0}}),
        (OwnMeanings(skills=["sums"]), {"prompt": None, "id": None, "skills": ["sums"], "artifacts": {}}),
        (
            Open(id=7, skills=["sums"], artifacts=[]),
            {"prompt": None, "id": 7, "skills": ["sums"], "artifacts": []},
        ),
        (Computed(idx=3), {"prompt": None}),
    ],
)
def test_newer_fields_change_no_identity_and_no_meaning(data, identity):
    assert entry_of(vf.Task(data)).key == content_key(identity)
    assert (data.skill_sources(), data.declared_artifacts()) == ([], [])


def test_newer_fields_count_once_they_are_set():
    data = vf.TaskData(id="a", network_allow=[], skills=["tips"], artifacts=[{"source": "/out"}])
    assert {"id", "network_allow", "skills", "artifacts"} <= data.model_dump().keys()
    assert (data.skill_sources(), data.declared_artifacts()) == ([Path("tips")], [vf.Artifact(source="/out")])
    assert Computed(idx=3).id == "task-3"


class Named(vf.Task):
    @property
    def key(self):
        return f"key-{self.data.id}"


class Counting(vf.Taskset[Named]):
    INFINITE = True
    loaded = 0

    def load(self):
        for number in itertools.count():
            Counting.loaded = number + 1
            yield Named(vf.TaskData(id=str(number), prompt="Hi"))


def places(view):
    return [task.data.idx for task in view]


def test_views():
    endless = Counting(vf.TasksetConfig())
    some = endless.include(idx="2:8").exclude(ids=["3"], keys=["key-4"])
    assert (endless.bounded, some.bounded, places(some), Counting.loaded) == (False, True, [2, 5, 6, 7], 8)
    random.Random(3).shuffle(order := [2, 5, 6, 7])
    assert places(some.shuffle(seed=3).skip(1).take(2)) == order[1:3]
    assert places(some.select(vf.Selection(shuffle=True, seed=3, skip=1, limit=2))) == order[1:3]
    assert places(some.shuffle(seed=3).include(idx="0:7")) == [place for place in order if place < 7]
    assert (places(some.select(2)), places(endless.select(2))) == ([2, 5], [0, 1])
    for refused in (endless.shuffle, lambda: endless.include(ids=["x"]), lambda: endless.exclude(idx="3:")):
        with pytest.raises(vf.InputError, match="infinite"):
            refused()


def test_a_system_prompt_is_a_file_unless_the_config_has_its_own(tmp_path):
    class Own(vf.TasksetConfig):
        system_prompt: str = "Be brief."

    (path := tmp_path / "prompt.txt").write_text("Be kind.\n")
    configs = vf.TasksetConfig(system_prompt=path), Own()
    assert [next(iter(Counting(each))).data.system_prompt for each in configs] == ["Be kind.\n", None]
