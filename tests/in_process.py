"""Runs a real engine in the test's own event loop: the same sockets and store, without a second Python.

    async def agent(ctx, trace):                 # any of a harness's launch arguments, by name
        await ctx.openai.chat.completions.create(model="m", messages=[...])

    run = await run_in_process(tmp_path, endpoint, agent, prompts=["Hi"], max_turns=3)
    run.code, run.json, run.traces, run.trace, run.rows, run.notices, run.folder

Other keywords are config keys. A failed `assert` in `agent` or `watch` fails the test.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

import vftui as vf
from tests.support import PRICE
from vftui.analysis.export.records import attempts
from vftui.analysis.results import summarise
from vftui.config.evals.specs import EvalSpec
from vftui.config.reading.load import load_config
from vftui.engine.create import NewRun
from vftui.engine.open import StartupCallbacks, open_engine
from vftui.engine.plan.plan import check_endpoints, plan_evals
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import parse, select
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.tasks.decorators import inject

_PLUGINS = "in_process_plugins"


class Answered(vf.Task):
    """The default task: 1 if the model's last reply has any text."""

    @vf.reward
    async def answered(self, trace):
        return trace.has_response


@dataclass
class Run:
    folder: RunFolder
    code: int
    json: dict
    traces: list
    """Read back from the database, in task order."""
    rows: list
    notices: list

    @property
    def trace(self):
        """Of a run with one rollout, which must have been scored."""
        (row,) = self.rows
        assert row.phase == "success", row.error
        return self.traces[0]


async def run_in_process(folder, endpoint, agent=None, *, task=Answered, prompts=("Hi",), watch=None, **keys):
    """`watch(engine)` runs beside the engine, and must return. A `taskset` key replaces `task` and `prompts`."""
    client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY", "price": PRICE}
    client = {key: value for key, value in (client | keys.get("client", {})).items() if value is not None}
    table = {
        "model": "test-model",
        "taskset": {"id": f"{_PLUGINS}:Tasks"},
        "output_dir": str(Path(tempfile.mkdtemp(dir=folder)) / "out"),
        **keys,
        "client": client,
        "harness": {"id": f"{_PLUGINS}:Agent" if agent else "null", **keys.get("harness", {})},
    }
    notices = []
    with _plugins(agent, task, prompts):
        opened = open_engine(
            NewRun([EvalSpec(load_config(None, table))]), StartupCallbacks(notice=notices.append)
        )
        async with opened as engine, asyncio.TaskGroup() as group:
            if watch:
                group.create_task(watch(engine))
            group.create_task(engine.run())
    with RunReader(engine.folder) as reader:
        summary, stored = summarise(reader), list(attempts(reader))
    traces, rows = [attempt.trace for attempt in stored], [attempt.row for attempt in stored]
    return Run(engine.folder, summary.exit_code(), summary.to_json(), traces, rows, notices)


async def until(condition, what="the condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)
    return value


@contextmanager
def _plugins(agent, task, prompts):
    failed = []

    class Tasks(vf.Taskset[task]):
        def load(self):
            return [task(vf.TaskData(idx=idx, prompt=prompt)) for idx, prompt in enumerate(prompts)]

    class Agent(vf.Harness):
        SUPPORTS_MESSAGE_PROMPT = SUPPORTS_MCP = True

        async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls):
            given = {"ctx": ctx, "trace": trace, "runtime": runtime}
            given |= {"endpoint": endpoint, "secret": secret, "mcp_urls": mcp_urls}
            try:
                return await inject(agent, given)
            except AssertionError as error:
                failed.append(error)
                raise

    module = sys.modules[_PLUGINS] = module_from_spec(ModuleSpec(_PLUGINS, None, origin=__file__))
    module.Tasks, module.Agent, module.__file__ = Tasks, Agent, __file__
    try:
        yield
    finally:
        del sys.modules[_PLUGINS]
    if failed:
        raise failed[0]


def matching(folder, text):
    """The ids of the rollouts that a filter keeps."""
    with RunReader(folder) as reader:
        return {row.id for row in reader.rollouts(select(Fields(reader, reader.info()), parse(text)))}


@contextmanager
def planned(config):
    """The plan of a config's one eval, checked as a new run checks it."""
    check_endpoints(config)
    with ExitStack() as stack:
        yield plan_evals(stack, [EvalSpec(config)])[0]
