"""HumanEval: complete a Python function. The model's code runs in the sandbox, against the problem's tests."""

import gzip
import json
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

import httpx

import vftui as vf

INSTRUCTION = "Complete this function. Reply with all of it in one code block."
SECONDS_FOR_TESTS = 20


class HumanEvalConfig(vf.TasksetConfig):
    path: vf.Location


class Problem(vf.TaskData):
    stub: str
    solution: str
    test: str
    entry_point: str


class HumanEvalTask(vf.Task[Problem]):
    EXECUTES_CODE = True

    @vf.reward
    async def passes(self, trace: vf.Trace, runtime: vf.Runtime) -> float:
        # Not `last_reply`, which is stripped: a bare function body needs its first indent.
        reply = trace.assistant_messages[-1].content or "" if trace.assistant_messages else ""
        blocks = re.findall(r"```[^\n]*\n(.*?)```", reply, re.DOTALL)
        defining = [block for block in blocks if f"def {self.data.entry_point}" in block]
        return await self.run_tests((defining or blocks or [reply])[-1], trace, runtime)

    async def validate(self, trace: vf.Trace, runtime: vf.Runtime) -> bool:
        return await self.run_tests(self.data.solution, trace, runtime)

    async def run_tests(self, code: str, trace: vf.Trace, runtime: vf.Runtime) -> bool:
        # Code that exits early also exits with 0, so the proof is a word that is printed after the tests.
        proof, problem = secrets.token_hex(8), self.data
        program = (
            f"{problem.stub}\n{code}\n\n{problem.test}\n\ncheck({problem.entry_point})\nprint('{proof}')\n"
        )
        source = program.encode(errors="replace")
        result = await runtime.run(
            ["python3", "-"], stdin=source, timeout=SECONDS_FOR_TESTS, max_output=20_000
        )
        if result.exit_code == 127 and not result.stdout:
            raise vf.SandboxError("the runtime has no python3")
        trace.log("tests", "timed out" if result.timed_out else result.stderr)
        return proof in result.stdout


class HumanEvalTaskset(vf.Taskset[HumanEvalTask, HumanEvalConfig]):
    def load(self) -> Iterator[HumanEvalTask]:
        for idx, line in enumerate(gzip.decompress(self.read()).splitlines()):
            row = json.loads(line)
            problem = Problem(
                idx=idx,
                name=row["task_id"],
                prompt=f"{INSTRUCTION}\n\n```python\n{row['prompt']}```",
                stub=row["prompt"],
                solution=row["canonical_solution"],
                test=row["test"],
                entry_point=row["entry_point"],
            )
            yield HumanEvalTask(problem, self.config.task)

    def read(self) -> bytes:
        if "://" in self.config.path:
            return httpx.get(self.config.path, follow_redirects=True).raise_for_status().content
        return Path(self.config.path).read_bytes()
