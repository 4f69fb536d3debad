"""HumanEval and MBPP: the model's code runs against each problem's tests, in an isolated runtime."""

import re
import secrets
import textwrap
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from vftui.config.base import Seconds
from vftui.config.plugins import TaskConfig
from vftui.core.errors import InputError, SandboxError
from vftui.core.task_data import TaskData
from vftui.core.text import to_json, well_formed
from vftui.core.traces.trace import Trace
from vftui.runtimes.base import Runtime
from vftui.tasks.answers.reader import without_thinking
from vftui.tasks.decorators import metric, reward
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset
from vftui.tasksets.benchmarks.base import ProtocolConfig
from vftui.tasksets.dataset.config import HUB_PREFIX, Source
from vftui.tasksets.dataset.fields import MISSING, Row, unpacked
from vftui.tasksets.dataset.rows import read_rows

_MBPP_TEST_IDS = range(11, 511)
_BLOCK = re.compile(
    r"^([ \t]*+)(?:[^`\n]{0,200}: ?)?(?:```|~~~)([^\n`]*+)\n(.*?)(?:(?:```|~~~)[ \t]*$|\Z)", re.S | re.M
)
_DECLARES = re.compile(r"\s*(?:#.*\n\s*)*(?:import|from|def|class|@)")

# Each part is the first of its spellings that compiles. Code that exits early also exits with 0, so the proof of a
# pass is a word written after the tests, where the code's own output cannot crowd it out. The module is not
# __main__, so that a demonstration under such a guard does not run.
_RUNNER = """
import json, os, sys, types

def main():
    job = json.loads(sys.stdin.buffer.read())
    proof = os.dup(1)
    os.dup2(2, 1)
    module = sys.modules["solution"] = types.ModuleType("solution")
    for name, spellings in job["parts"]:
        for place, source in enumerate(spellings, 1):
            try:
                code = compile(source, name, "exec")
                break
            except SyntaxError:
                if place == len(spellings):
                    raise
        exec(code, module.__dict__)
    os.write(proof, job["proof"].encode())
    os._exit(0)

main()
"""


class CodeConfig(ProtocolConfig):
    timeout: Seconds = 20
    """For one problem's tests."""


class Problem(TaskData):
    entry_point: str
    stub: str = ""
    """The start of the function, which a reply need not repeat."""
    solution: str
    tests: str


class CodeTask(Task[Problem]):
    """Scores 1 if the code in the reply passes the problem's tests."""

    EXECUTES_CODE = True

    def __init__(self, data: Problem, config: TaskConfig, timeout: float) -> None:
        super().__init__(data, config)
        self.seconds_for_tests = timeout

    @reward
    async def passes(self, trace: Trace[Problem], runtime: Runtime[Any]) -> float:
        blocks = self._code_in(trace)
        return float(bool(blocks) and await self._run_tests(blocks, trace, runtime))

    @metric
    async def no_answer(self, trace: Trace[Problem]) -> float:
        return float(not self._code_in(trace))

    async def validate(self, trace: Trace[Problem], runtime: Runtime[Any]) -> bool:  # type: ignore[override]
        return await self._run_tests([self.data.solution], trace, runtime)

    def _code_in(self, trace: Trace[Problem]) -> list[str]:
        """The block with the solution, after any that import or define what it needs."""
        reply = without_thinking(trace.last_reply)
        blocks = [
            re.sub(rf"(?m)^{indent}", "", code)
            for indent, language, code in _BLOCK.findall(reply)
            if code.strip() and language.strip().lower() in ("", "py", "python", "python3")
        ]
        if defining := [place for place, block in enumerate(blocks) if self._defines(block)]:
            helpers = [b for b in blocks if _DECLARES.match(b) and self.data.entry_point not in b]
            return [*helpers, textwrap.dedent(blocks[defining[-1]])]
        return [code for code in blocks or [reply] if re.search(r"\b(?:def|return|lambda)\b", code)][-1:]

    def _defines(self, code: str) -> bool:
        return bool(re.search(rf"(?m)^ *def {re.escape(self.data.entry_point)}\b", code))

    async def _run_tests(self, blocks: list[str], trace: Trace[Problem], runtime: Runtime[Any]) -> bool:
        *helpers, code = blocks
        stub, proof = self.data.stub, secrets.token_hex(8)
        if stub and not self._defines(code):
            # A body alone may have lost the indent of its first line, or of them all.
            parts = [
                ["<reply>", [stub + body for body in (code, f"    {code}", textwrap.indent(code, "    "))]]
            ]
        else:
            parts = [
                ["<stub>", [stub]],
                *(["<reply>", [helper, ""]] for helper in helpers),
                ["<reply>", [code]],
            ]
        job = {"proof": proof, "parts": [*parts, ["<tests>", [self.data.tests]]]}
        result = await runtime.run(
            ["python3", "-c", _RUNNER],
            stdin=to_json(well_formed(job)),
            timeout=self.seconds_for_tests,
            max_output=20_000,
        )
        if result.exit_code == 127 and "python3" in result.stderr:
            raise SandboxError("the runtime has no python3")
        trace.log("tests", "timed out" if result.timed_out else result.stderr)
        return proof in result.stdout


ConfigT = TypeVar("ConfigT", bound=CodeConfig)


class _CodeTaskset(Taskset[CodeTask, ConfigT], Generic[ConfigT]):
    def load(self) -> Iterator[CodeTask]:
        for idx, row in enumerate(self.rows()):
            if row.error:
                raise row.error
            yield CodeTask(self.problem(idx, row), self.config.task, self.config.timeout)

    def rows(self) -> Iterator[Row]:
        return read_rows(self.config)

    def problem(self, idx: int, row: Row) -> Problem:
        raise NotImplementedError


class HumanEvalConfig(CodeConfig):
    protocol: str = "humaneval/1"
    path: Source = (
        "https://raw.githubusercontent.com/openai/human-eval/463c980b59e818ace59f6f9803cd92c749ceae61"
        "/data/HumanEval.jsonl.gz"
    )

    @property
    def prompt_fields(self) -> list[str]:
        return ["prompt", "canonical_solution"]


class HumanEvalTaskset(_CodeTaskset[HumanEvalConfig]):
    def problem(self, idx: int, row: Row) -> Problem:
        stub, entry_point = _text(row, "prompt"), _text(row, "entry_point")
        return Problem(
            idx=idx,
            name=_text(row, "task_id"),
            prompt=f"Complete this function. Reply with all of it in one code block.\n\n```python\n{stub}```",
            entry_point=entry_point,
            stub=stub,
            solution=_text(row, "canonical_solution"),
            tests=f"{_text(row, 'test')}\n\ncheck({entry_point})\n",
        )


class MBPPConfig(CodeConfig):
    protocol: str = "mbpp/1"
    path: Source = "hf://google-research-datasets/mbpp@4bb6404fdc6cacfda99d4ac4205087b89d32030c"


class MBPPTaskset(_CodeTaskset[MBPPConfig]):
    def rows(self) -> Iterator[Row]:
        config = self.config
        if config.path.startswith(HUB_PREFIX):
            return read_rows(config.model_copy(update={"subset": config.subset or "sanitized"}))
        # The authors' own files hold every split, and tell them apart by id.
        rows = list(read_rows(config))
        tested = [row for row in rows if row.error or row.values.get("task_id") in _MBPP_TEST_IDS]
        return iter(tested or rows)

    def problem(self, idx: int, row: Row) -> Problem:
        asserts, solution = _text(row, "test_list"), _text(row, "code")
        ask = _text(row, "text" if "text" in row.values else "prompt")
        setup = [_text(row, name) for name in ("test_imports", "test_setup_code") if row.values.get(name)]
        called = [
            name for name in re.findall(r"(?m)^def +(\w+)", solution) if name in re.findall(r"\w+", asserts)
        ]
        if not called:
            raise row.problem("test_list", "calls no function that the field 'code' defines.")
        return Problem(
            idx=idx,
            name=f"MBPP/{_text(row, 'task_id')}",
            prompt=f"{ask}\n\nIt must pass these tests. Reply with the code in one block.\n\n```python\n{asserts}\n```",
            entry_point=called[-1],
            solution=solution,
            tests="\n".join([*setup, asserts]),
        )


def _text(row: Row, field: str) -> str:
    """A row's field as text, with a line for each item of a list."""
    if (value := unpacked(row, field)) is MISSING:
        raise InputError(
            f"{row.where}: there is no field '{field}'. Set taskset.path to a copy of the benchmark as published."
        )
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)
