"""Runs the real `vftui` command in a scratch project, with an empty environment and a dummy key."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tomli_w

ROOT = Path(__file__).parent.parent
VFTUI = str(Path(sys.executable).with_name("vftui"))
KEY = "sk-test-0123456789abcdef"
PRICE = {"input": 1, "output": 10}


def scrubbed_env(home, **extra):
    scratch = Path(home) / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": str(home),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "TEST_KEY": KEY,
        **extra,
    }


def wait_for(condition, what="the condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def stalling(script, turn, until):
    """The script, holding back its reply in that turn until the event is set."""

    async def stalled(call):
        while call.turn == turn and not until.is_set():
            await asyncio.sleep(0.02)
        return script(call)

    return stalled


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, f"exit {self.code} with no output:\n{self.stderr}"
        return strict_json(self.stdout)


class Project:
    """A folder to run in. `project.run()` runs its config.toml into `out`, which the other methods read."""

    def __init__(self, folder):
        self.path = Path(folder) / "project"
        self.path.mkdir()
        self.home = Path(folder) / "home"
        self.env = scrubbed_env(self.home)
        self._started = []

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def config(self, endpoint, tasks=None, name="config.toml", **keys):
        """`tasks` is the source of a taskset; without it and a `taskset` table, the tasks are arithmetic."""
        client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY", "price": PRICE}
        table = {"model": "test-model", **keys, "client": client | keys.get("client", {})}
        if tasks is not None:
            self.write("my_tasks.py", tasks)
            table["taskset"] = {"id": "my_tasks.py", **keys.get("taskset", {})}
        elif "taskset" not in table:
            table = {"num_tasks": 2, **table, "taskset": {"id": "arithmetic"}}
        table["client"] = {key: value for key, value in table["client"].items() if value is not None}
        path = self.path / name
        path.write_text(tomli_w.dumps(table))
        return path

    def start(self, *args, cwd=None, env=None):
        process = subprocess.Popen(
            [VFTUI, *map(str, args)],
            cwd=cwd or self.path,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, timeout=150):
        stdout, stderr = process.communicate(timeout=timeout)
        return Result(process.returncode, stdout, stderr)

    def vftui(self, *args, cwd=None, env=None, timeout=150):
        return self.finish(self.start(*args, cwd=cwd, env=env), timeout)

    def run(self, *args, out="out"):
        return self.vftui("run", "config.toml", "--json", "-o", out, *args)

    def rollouts(self, out="out"):
        """What `vftui export` writes, read in this process to save starting another."""
        from vftui.analysis.export.records import FORMATS
        from vftui.store.reader import RunReader
        from vftui.store.run_folders.folder import RunFolder

        with RunReader(RunFolder(self.path / out)) as reader:
            return [strict_json(line) for line in FORMATS["jsonl"](reader, None)]

    def sql(self, query, out="out"):
        """Rows of the run's database; none while it does not exist yet."""
        try:
            uri = f"{(self.path / out / 'run.db').as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                return connection.execute(query).fetchall()
        except sqlite3.OperationalError as error:
            if "unable to open" in str(error) or "no such table" in str(error):
                return []
            raise

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
            process.communicate()


def data_file(name):
    import pytest

    folder = os.environ.get("VFTUI_TEST_DATA")
    if not folder:
        pytest.skip("set VFTUI_TEST_DATA to the folder of public test data")
    return Path(folder) / name


def solve(call):
    """The right answer to an arithmetic task."""
    left, sign, right = call.prompt.removeprefix("What is ").removesuffix("?").split()
    return str({"+": int(left) + int(right), "-": int(left) - int(right), "*": int(left) * int(right)}[sign])
