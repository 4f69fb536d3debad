"""Runs and resumes a project's config in the test's own process, and a taskset whose tool prints the time."""

import asyncio
import contextlib
import sys
from functools import partial

import psutil

from tests.endpoint import Reply, ToolUse
from tests.in_process import Run
from tests.support import PRICE, wait_for
from vftui.analysis.export.records import attempts
from vftui.analysis.results import summarise
from vftui.config.reading.arguments import evals_from_arguments
from vftui.control.client import Controller
from vftui.control.launch import EngineSpec
from vftui.engine.create import NewRun
from vftui.engine.derived.fork import ForkedRun
from vftui.engine.derived.regrade import RegradedRun
from vftui.engine.derived.rescore import RescoredRun
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.resume.open import ResumedRun
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

# One default reply of the endpoint, at the project's prices.
CALL_USD = 0.0002

_installed = set()
"""The names of libraries' modules. There are ten thousand, too many to look at again after each run."""

SHELL_TASKS = '''
import vftui as vf

class Shell(vf.Toolset):
    TOOL_PREFIX = None

    @vf.tool
    async def sh(self, command: str) -> str:
        """Run a command."""
        return (await self.runtime.run(["sh", "-c", command])).stdout

class Data(vf.TaskData):
    answer: str = "done"

class Job(vf.Task[Data]):
    tools = (Shell,)

    @vf.reward
    async def lines(self, runtime):
        return len((await runtime.read("notes")).splitlines())

class Jobs(vf.Taskset[Job]):
    def load(self):
        return (Job(Data(idx=idx, prompt=f"job {idx}"), self.config.task) for idx in range(100))
'''
# For a task that runs commands: `make test` cannot count on a sandbox.
ON_HOST = {"runtime": "subprocess"}
JUDGED = {"task": {"judges": [{"id": "reference", "model": "judge", "price": PRICE}]}}


def note(call):
    """Adds a line to the rollout's file, and prints the time and the working path."""
    return ToolUse("sh", {"command": f"echo n{call.number}n >>notes; date +%s.%N; pwd"})


def three_notes(call):
    """Four agent calls and a verdict. Each reply holds its call's number, so no two are alike."""
    if call.model == "judge":
        return "Verdict: yes"
    return Reply(tool_calls=[note(call)]) if call.turn < 3 else f"done n{call.number}n"


def budget(calls):
    return f"--max-cost-usd={calls * CALL_USD:.6f}"


def start(project, *flags, watch=None, config="config.toml", out="out"):
    arguments = [str(project.path / config), f"--output-dir={project.path / out}", *flags]
    return _drive(
        project,
        lambda callbacks: open_engine(NewRun(evals_from_arguments(arguments)), callbacks),
        watch,
    )


def resume(project, *flags, watch=None, out="out", **options):
    spec = EngineSpec(resume=str(project.path / out), arguments=list(flags), **options)
    return _drive(project, lambda callbacks: open_engine(ResumedRun(spec), callbacks), watch)


def rescore(project, *flags, run="out", out="again", **options):
    spec = EngineSpec(
        rescore=str(project.path / run), arguments=[f"--output-dir={project.path / out}", *flags], **options
    )
    return _drive(project, lambda callbacks: open_engine(RescoredRun(spec, spec.rescore), callbacks), None)


def regrade(project, *flags, run="out", out="again", **options):
    spec = EngineSpec(arguments=[f"--output-dir={project.path / out}", *flags], **options)
    return _drive(project, partial(open_engine, RegradedRun(spec, str(project.path / run))), None)


def fork(project, *flags, run="out", out="fork", rollout="0-0", **options):
    spec = EngineSpec(arguments=[f"--output-dir={project.path / out}", *flags], rollout=rollout, **options)
    return _drive(project, partial(open_engine, ForkedRun(spec, str(project.path / run))), None)


def read(project, out="out", notices=()):
    folder = RunFolder(project.path / out)
    with RunReader(folder) as reader:
        summary, stored = summarise(reader), list(attempts(reader))
    traces, rows = [attempt.trace for attempt in stored], [attempt.row for attempt in stored]
    return Run(folder, summary.exit_code(), summary.to_json(), traces, rows, notices)


def status(project, out="out"):
    with RunReader(RunFolder(project.path / out)) as reader:
        return reader.info().status


async def tell(engine, command, value=None):
    """Over the control API's socket."""
    with Controller(engine.folder) as controller:
        return await asyncio.to_thread(controller.send, command, value)


def processes_of(project):
    """What a run of the project started: only that has both its HOME and a label."""
    return _with_its_home(project, lambda process: "VFTUI_OWNER" in process.environ())


def kill(project, engine):
    """SIGKILL the engine, and wait for each child that it was in the middle of starting.

    Until such a child runs its own program it is a copy of the engine, and shares the run's lock.
    """
    command = psutil.Process(engine.pid).cmdline()
    engine.kill()
    engine.communicate()
    wait_for(
        lambda: not _with_its_home(project, lambda process: process.cmdline() == command),
        "the dead engine's children to start",
    )


def _with_its_home(project, fits):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(project.home) and fits(process):
                found.append(process)
    return found


def _drive(project, opener, watch):
    notices = []

    async def drive():
        async with opener(StartupCallbacks(notice=notices.append)) as engine, asyncio.TaskGroup() as group:
            if watch:
                group.create_task(watch(engine))
            group.create_task(engine.run())
        return engine.folder.path

    with _own_imports(project):
        return read(project, asyncio.run(drive()), notices)


@contextlib.contextmanager
def _own_imports(project):
    """A resume is a new process, which reads the taskset's code anew."""
    path, scratch = list(sys.path), str(project.path.parent)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - _installed:
            file = str(vars(sys.modules[name]).get("__file__"))
            if file.startswith(scratch):
                del sys.modules[name]
            elif file.startswith(sys.prefix):
                _installed.add(name)
