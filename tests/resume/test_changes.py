"""Resume notices every change of scoring code or settings, and no edit that cannot change a score."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.resume.support import resume, start
from vftui.core.errors import InputError

FILES = {
    "my_tasks.py": '''
import subprocess
import vftui as vf
from math import floor as f
from pathlib import Path
from pydantic import BaseModel
from limits import LOWEST

HERE = Path(__file__).parent
BONUS = int((HERE / "data" / "bonus.txt").read_text())

def text_of(name):
    return (HERE / name).read_text()

def twice():
    return 10

first = twice

def twice():
    return 20

class Scale:
    @staticmethod
    def load():
        return 30

class Grade(BaseModel):
    """Be strict."""
    points: int = 0

class Limits(vf.BaseConfig):
    price: float = 1.0
    tags: set[str] = {"a", "b", "c", "d"}
    most: float = float("inf")

class Settings(vf.TaskConfig):
    judge_limits: Limits = Limits()
    floor: float | None = None
    key: Path = HERE / "key.txt"

class Config(vf.TasksetConfig):
    task: Settings = Settings()

class Word(vf.Task[vf.TaskData, vf.State, Settings]):
    @vf.reward(weight=1)
    async def total(self, trace):
        """Adds it all up."""
        from lazy import LATE
        judge = vf.Judge(vf.JudgeConfig(prompt_file=HERE / "judge.txt"))
        trace.stamp(prompt=judge.prompt, schema=Grade.model_json_schema())
        trace.stamp(gold=text_of("gold.txt") + (HERE / "data" / "deep" / "more.txt").read_text())
        subprocess.run(["sh", HERE / "check.sh"])
        (HERE / "last.txt").write_text(trace.id)
        return f(0.5) + LOWEST + LATE + BONUS + first() + twice() + Scale.load()

    @vf.metric
    async def counted(self):
        with open(HERE / "count.txt", "a") as file:
            file.write("x")
        return len((HERE / "count.txt").read_text())

class Lenient(Word):
    pass

class Words(vf.Taskset[Word, Config]):
    def load(self):
        return [Word(vf.TaskData(idx=idx, prompt=word), self.config.task) for idx, word in enumerate("abcd")]

if __name__ == "__main__":
    print("a script")
''',
    "limits.py": "LOWEST = 100",
    "lazy.py": "LATE = 200",
    "data/bonus.txt": "300",
    "judge.txt": "Is it right?",
    "key.txt": "the key",
    "count.txt": "",
    "last.txt": "",
    "gold.txt": "gold",
    "data/deep/more.txt": "more",
    "check.sh": "true",
}
CHANGES = {
    "Scale.load changed": ("my_tasks.py", "return 30", "return 3"),
    "the import of f changed": ("my_tasks.py", "floor as f", "ceil as f"),
    "limits.py: LOWEST changed": ("limits.py", "100", "1"),
    "lazy.py: LATE changed": ("lazy.py", "200", "2"),
    "twice changed": ("my_tasks.py", "return 10", "return 1"),
    "the order of twice changed": (
        "my_tasks.py",
        "first = twice\n\ndef twice():\n    return 20",
        "def twice():\n    return 20\n\nfirst = twice",
    ),
    "Word.total changed": ("my_tasks.py", "weight=1", "weight=2"),
    "the file data/bonus.txt changed": ("data/bonus.txt", "300", "3"),
    "the file judge.txt changed": ("judge.txt", "right", "wrong"),
    "the file gold.txt changed": ("gold.txt", "gold", "lead"),
    "the file data/deep/more.txt changed": ("data/deep/more.txt", "more", "less"),
    "the file check.sh changed": ("check.sh", "true", "false"),
    "taskset.task.key: ": ("key.txt", "the", "another"),
    "the bases of Grade changed": ("my_tasks.py", "Be strict", "Be kind"),
    "Settings.floor changed": ("my_tasks.py", "None = None", "None = 0.5"),
    "the class of 2 tasks is now Lenient": ("my_tasks.py", "[Word(vf", "[Lenient(vf"),
    "Words.load was added": ("my_tasks.py", "self.config.task)", "Settings(floor=2))"),
    "taskset.task.judge_limits.price: 1.0 → 2.0": ("out/config.toml", "price = 1.0", "price = 2.0"),
}
NO_CHANGES = [
    ("my_tasks.py", "Adds it all up.", "Sums."),
    ("my_tasks.py", "import vftui as vf", "import os\nimport vftui as vf  # The library."),
    ("my_tasks.py", 'enumerate("abcd")', 'enumerate("abcde")'),
    ("my_tasks.py", "a script", "a program"),
    ("limits.py", "LOWEST = 100", "LOWEST = (\n    100\n)"),
]


def edit(project, name, old, new):
    text = (project.path / name).read_text()
    assert old in text
    (project.path / name).write_text(text.replace(old, new))
    return text


def as_the_first_release_stored_it(project, code=None):
    """It kept no defaults, no hash of vftui's own code, and no word on whether a state was whole."""
    with closing(sqlite3.connect(project.path / "out/run.db")) as connection, connection:
        [(identity,)] = connection.execute("SELECT identity FROM evals")
        settings = {
            key: value for key, value in json.loads(identity)["settings"].items() if "price" not in key
        }
        old = {"settings": settings, "code": code or {}, "scoring": ["counted", "total"]}
        connection.execute("UPDATE evals SET identity = ?", (json.dumps(old),))
        connection.execute("UPDATE traces SET scoring = nullif(json_remove(scoring, '$.whole'), '{}')")


@pytest.fixture
def begun(project, endpoint, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    endpoint.script = "fine"
    project.config(endpoint, FILES["my_tasks.py"], num_tasks=2)
    for name, text in FILES.items():
        project.write(name, text)
    assert start(project).json["reward"]["mean"] == 660


@pytest.mark.long
def test_each_change_is_named_and_refused(project, endpoint, begun):
    for named, (name, old, new) in CHANGES.items():
        text = edit(project, name, old, new)
        with pytest.raises(InputError) as refusal:
            resume(project, "--num-tasks=4")
        assert named in str(refusal.value)
        (project.path / name).write_text(text)
    for each in NO_CHANGES:
        edit(project, *each)
    result = project.vftui("resume", "out", "-n", "4", "--json")
    assert (result.code, result.json["reward"]["mean"], len(endpoint.calls)) == (0, 660, 4)


def test_an_accepted_change_scores_every_rollout_one_way(project, endpoint, begun):
    edit(project, *CHANGES["the import of f changed"])
    run = resume(project, "--num-tasks=4", rerun_changed=True)
    assert ([row.reward for row in run.rows], len(endpoint.calls)) == ([661] * 4, 4)
    assert resume(project).code == 0


def test_a_docstring_counts_once_the_code_reads_docstrings(project, begun):
    edit(project, "my_tasks.py", "prompt=judge.prompt", "prompt=self.total.__doc__")
    resume(project, rerun_changed=True)
    edit(project, "my_tasks.py", "Adds it all up.", "Sums.")
    with pytest.raises(InputError, match=r"Word\.total changed"):
        resume(project)


def test_a_rubric_file_counts_and_a_judges_price_does_not(project, endpoint):
    verdicts = {"verdicts": [{"name": "tone", "verdict": "yes"}]}
    endpoint.script = lambda call: json.dumps(verdicts) if call.model == "judge" else "1"
    project.write("rubric.toml", '[[criteria]]\nname = "tone"\ntext = "Is it kind?"')
    judge = {"id": "rubric", "path": "rubric.toml", "model": "judge"}
    project.config(endpoint, num_tasks=1, taskset={"id": "arithmetic", "task": {"judges": [judge]}})
    start(project)
    assert resume(project, '--taskset.task.judges.0.price={"input": 2, "output": 2}').code == 0
    edit(project, "rubric.toml", "kind", "curt")
    with pytest.raises(InputError, match=r"judges\.0\.path"):
        resume(project)


# What the first release stored for FILES.
FIRST_HASHES = {
    "my_tasks.py: text_of": "c7440ac68a46489f",
    "my_tasks.py: twice": "0c47159f0f796eef",
    "my_tasks.py: the bases of Grade": "5ac4d0fd59b8a00e",
    "my_tasks.py: the fields of Grade": "f1149b35f67a8019",
    "my_tasks.py: the bases of Limits": "9238e8ba990dee86",
    "my_tasks.py: the fields of Limits": "4d35fab32f0c4cf2",
    "my_tasks.py: the bases of Settings": "43d25d7cda4fe30b",
    "my_tasks.py: the fields of Settings": "47258fe2f02c8512",
    "my_tasks.py: the bases of Config": "25bd3abc1b1ca64b",
    "my_tasks.py: the fields of Config": "6eb786a74ba64be1",
    "my_tasks.py: the bases of Word": "e5b8739902761b9d",
    "my_tasks.py: Word.total": "d3b1156ff2f9cf26",
    "my_tasks.py: Word.counted": "5d60b1ec7161b193",
    "my_tasks.py: the bases of Lenient": "3a76eead1cb2d3e5",
    "my_tasks.py: the bases of Words": "0edc2d0e2d72f2bc",
    "my_tasks.py: its top level": "e4ab625fb7bda0f2",
}


def test_a_run_of_the_first_release_resumes_and_notices_what_it_did(project, endpoint, begun):
    as_the_first_release_stored_it(project, FIRST_HASHES)
    for named in ("Word.total changed", "taskset.task.judge_limits.price: 1.0 → 2.0"):
        name, old, new = CHANGES[named]
        text = edit(project, name, old, new)
        with pytest.raises(InputError) as refusal:
            resume(project)
        assert named in str(refusal.value)
        (project.path / name).write_text(text)
    run = resume(project, "--num-tasks=4")
    assert ([row.reward for row in run.rows], len(endpoint.calls)) == ([660] * 4, 4)
    edit(project, *CHANGES["Scale.load changed"])
    with pytest.raises(InputError, match=r"Scale\.load changed"):
        resume(project)
