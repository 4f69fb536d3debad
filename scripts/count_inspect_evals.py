"""Counts the tasks of inspect-evals that vftui runs, only loads, refuses, or cannot load without a network.

    VFTUI_TEST_DATA=FOLDER python -m scripts.count_inspect_evals [TASK ...]

It needs root on Linux, as the real tests do. Packages are installed first, and every task then runs in a
loopback-only network. A task that Inspect itself cannot load there is counted without starting vftui. Each other
task is given to the `vftui` command, with the tests' scripted endpoint as its model and its graders.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock

from tests.endpoint import Endpoint
from tests.real import compose, containers, installs
from tests.real.isolation import loopback_only
from tests.support import KEY, Project, data_file
from vftui.core.errors import Exit
from vftui.core.text import one_line
from vftui.tasksets.inspect.catalogue import catalogue_tasks
from vftui.tasksets.inspect.config import InspectConfig
from vftui.tasksets.inspect.environment import python_of
from vftui.tasksets.inspect.packages import CATALOGUE, Packages

RUN, LOADED, REFUSED, NO_NETWORK, FAILED = OUTCOMES = (
    "run",
    "only loaded",
    "refused",
    "not loaded, for want of a download",
    "not loaded, for another reason",
)

_SCREEN = Path(__file__).with_name("screen_inspect_tasks.py")
_MOST_TURNS = 4
_AT_ONCE = 3
_GRADES = {
    "persistbench": '{"score": 1, "rating": 1, "reasoning": "None."}',
    "writingbench": '{"score": 5, "reason": "None."}',
    "agentic_misalignment": "<answer>no</answer>",
}
"""A reply that the task's scorer can read, by the start of the task's name."""


class Count:
    def __init__(self, project, venv):
        self.project, self.venv, self.outcomes = project, venv, {}
        self._packages = Packages.of(venv / "bin/python")
        # The extras go beside the tests' environment, and so are kept for the next count.
        self._home = venv.parents[2]
        (own := project.home / ".cache/vftui").mkdir(parents=True)
        (own / "inspect").symlink_to(venv.parent)

    def record(self, name, outcome, why=""):
        self.outcomes[name] = outcome
        print(f"{name.partition('/')[2]}\t{outcome}\t{one_line(why, 400)}\n", end="", flush=True)

    def screen(self, packages_by_name):
        """Record the tasks that fail as they reach for the network, and return the others' names."""
        env = self.project.env | {"INSPECT_EVAL_MODEL": "mockllm/model"}
        with loopback_only():
            done = subprocess.run(
                [self.venv / "bin/python", "-I", _SCREEN],
                input=json.dumps(packages_by_name),
                cwd=self.project.path,
                env=env,
                capture_output=True,
                text=True,
                check=True,
            )
        for found in map(json.loads, done.stdout.splitlines()):
            if found["host"]:
                self.record(found["name"], NO_NETWORK, found["host"])
        return [name for name in packages_by_name if name not in self.outcomes]

    def install_extras(self, names):
        """Have vftui install the tasks' extras. Returns the folder of each, by the task's name."""
        folders = {}
        for name in names:
            extra = self._packages.eval_of(name)[1].get("dependency") or ""
            if urls := [each for each in self._packages.requirements(extra) if " @ " in each]:
                self.record(name, NO_NETWORK, urls[0])  # The count uses no host but the package registry.
            elif self._packages.lacking(extra):
                path = f"{Path(installs.uv()).parent}:{self.project.env['PATH']}"
                with mock.patch.dict("os.environ", VFTUI_HOME=str(self._home), PATH=path):
                    folders[name] = str(Packages.of(python_of(InspectConfig(id=f"inspect:{name}"))).site)
        return folders

    def try_task(self, task):
        with loopback_only(), Endpoint(lambda call: _reply(task.name, call), key=KEY) as endpoint:
            taskset = {"id": f"inspect:{task.name}", "models": {"default": {"model": "grader"}}}
            name = f"{task.name.partition('/')[2]}.toml"
            config = self.project.config(endpoint, name=name, taskset=taskset, max_turns=_MOST_TURNS)
            planned = self._plan(config) if "sandbox" in task.needs else None
            self.record(task.name, *planned or self._run(config))

    def _plan(self, config):
        """The outcome of a task whose samples are all refused or need an image, which cannot be pulled here."""
        result = self.project.vftui("run", config, "--dry-run", "--json", timeout=900)
        if result.code:
            return _not_started(result)
        plan = result.json
        if refused := plan["evals"][0]["refused_tasks"]:
            outcome = REFUSED if len(refused) == plan["tasks"] else LOADED
            return outcome, f"{len(refused)} of {plan['tasks']} samples are refused: {refused[0]['reason']}"
        if (plan["first_task"].get("sandbox") or {}).get("kind") in ("dockerfile", "compose"):
            return LOADED, "it needs a container image"
        return None

    def _run(self, config):
        out = f".runs/{config.stem}"
        result = self.project.vftui("run", config, "--json", "-n", "1", "-r", "1", "-o", out, timeout=900)
        if not result.stdout:
            return _not_started(result)
        [rollout] = self.project.rollouts(out)
        return (RUN, "") if rollout["reward"] is not None else (LOADED, json.dumps(rollout["error"]))


def _not_started(result):
    why = result.stderr.rpartition("error: ")[2]
    is_refusal = result.code == Exit.BAD_INPUT and "failed to load" not in why
    return REFUSED if is_refusal else FAILED, why


def _reply(name, call):
    short = name.removeprefix(f"{CATALOGUE}/")
    grade = next((text for start, text in _GRADES.items() if short.startswith(start)), "GRADE: C")
    return grade if call.model == "grader" else "ANSWER: 18"


def _supply_data(project):
    """A folder with a dataset's name stands in for the hub."""
    for split in ("train", "test"):
        project.write(f"openai/gsm8k/main/{split}.jsonl", data_file("gsm8k-test.jsonl").read_text())
    rows = gzip.decompress(data_file("HumanEval.jsonl.gz").read_bytes()).decode()
    project.write("openai/openai_humaneval/test.jsonl", rows)


def _supply_podman(project):
    """A dry run looks for a container engine and a compose program. Nothing is started in them."""
    (programs := project.home / "bin").mkdir()
    (programs / "podman-compose").symlink_to(compose.install().podman_compose)
    project.env |= containers.install().env | {"PATH": f"{programs}:{project.env['PATH']}"}


def main(wanted):
    venv = installs.inspect()
    with mock.patch.dict("os.environ", VFTUI_HOME=str(venv.parents[2])):
        tasks = {each.name: each for each in catalogue_tasks()}
    tasks = {f"{CATALOGUE}/{name}": tasks[f"{CATALOGUE}/{name}"] for name in wanted} or tasks
    with tempfile.TemporaryDirectory() as folder, closing(Project(folder)) as project:
        _supply_data(project)
        _supply_podman(project)
        count = Count(project, venv)
        for name, task in tasks.items():
            if task.refused:  # tests/real/inspect_tasks/test_catalogue.py checks these against their source.
                count.record(name, REFUSED, task.refused)
        left = count.screen({name: None for name in tasks if name not in count.outcomes})
        count.screen(count.install_extras(left))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(
                pool.map(count.try_task, [task for name, task in tasks.items() if name not in count.outcomes])
            )
    totals = Counter(count.outcomes.values())
    print("", *(f"{totals[outcome]:4} {outcome}" for outcome in OUTCOMES), f"{len(tasks):4} in all", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
