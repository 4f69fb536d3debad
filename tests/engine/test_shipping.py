"""What a Ray worker is sent. tests/real/ray/test_ray.py has the workers themselves."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

from tests.in_process import planned
from tests.support import ROOT
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.load import load_config, to_table
from vftui.engine.executors.shipping import unpack, worker_spec
from vftui.engine.plan.plan import plan_eval
from vftui.engine.plan.task_cache import TaskCache
from vftui.tasksets.harbor.format.files import digest_of

CLIENT = {"model": "m", "client": {"base_url": "http://127.0.0.1:9/v1"}}


def test_a_program_in_a_virtual_environment_stays_where_it_is(tmp_path):
    python, agent = tmp_path / "venv/bin/python", tmp_path / "agent/main.py"
    for path in (python, agent):
        path.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    (tmp_path / "venv/pyvenv.cfg").touch()
    agent.touch()
    harness = {"id": "command", "command": [str(python), str(agent)], "runtime": {"type": "subprocess"}}
    table = CLIENT | {"num_tasks": 1, "taskset": {"id": "arithmetic"}, "harness": harness}
    with planned(load_config(None, table)) as plan:
        moved = to_table(unpack(worker_spec([plan]), tmp_path / "worker")[1].config)
    assert moved["harness"]["command"] == [str(python), f"{tmp_path}/worker{agent}"]


def test_a_harbor_task_arrives_whole_with_the_variables_that_it_may_have(tmp_path, monkeypatch):
    task = shutil.copytree(ROOT / "tests/harbor/tasks/hello", tmp_path / "task")
    (task / "tests/empty").mkdir()
    monkeypatch.setenv("WANTED", "yes")
    table = CLIENT | {"taskset": {"id": "harbor", "path": str(task), "allow_env": ["WANTED"]}}
    with closing(TaskCache()) as tasks:
        spec = worker_spec([plan_eval(EvalSpec(load_config(None, table)), tasks, "judges")])
    moved = to_table(unpack(spec, tmp_path / "worker")[1].config)
    assert digest_of(Path(moved["taskset"]["path"])) == digest_of(task)
    assert spec.variables == {"WANTED": "yes"}


def test_a_plugged_file_is_sent_whatever_its_entry_is_called(tmp_path):
    names = ("runtime", "env", "workdir")
    for name in names:
        (tmp_path / name).mkdir()
        (tmp_path / name / f"of_{name}.py").write_text("def score(trace): return 1")
    metrics = {name: {"fn": f"{tmp_path}/{name}/of_{name}.py:score"} for name in names}
    table = CLIENT | {"num_tasks": 1, "taskset": {"id": "arithmetic", "task": {"metrics": metrics}}}
    with planned(load_config(None, table)) as plan:
        moved = unpack(worker_spec([plan]), tmp_path / "worker")[1].config.taskset.task.metrics
    for name in names:
        assert moved[name].fn == f"{tmp_path}/worker{metrics[name]['fn']}"
        assert Path(moved[name].fn.removesuffix(":score")).is_file()
