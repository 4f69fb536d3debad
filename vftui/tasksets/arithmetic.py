"""Endless seeded sums, to try a model or a set-up with no data."""

import itertools
import operator
import random
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from vftui.config.plugins import TasksetConfig
from vftui.core.task_data import TaskData
from vftui.core.traces.trace import Trace
from vftui.tasks.answers.numeric import committed_numbers
from vftui.tasks.answers.reader import record_answer, reply_of
from vftui.tasks.decorators import reward
from vftui.tasks.task import Task
from vftui.tasks.taskset import Taskset

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class ArithmeticConfig(TasksetConfig):
    seed: int = 0
    digits: Annotated[int, Field(ge=1, le=100)] = 2
    operators: Annotated[list[Literal["+", "-", "*"]], Field(min_length=1)] = ["+", "-"]
    system_prompt: str | None = None


class ArithmeticData(TaskData):
    answer: int


class ArithmeticTask(Task[ArithmeticData]):
    @reward
    async def correct(self, trace: Trace[ArithmeticData]) -> float:
        given = next((number.value for number in committed_numbers(reply_of(trace))), None)
        record_answer(trace, None if given is None else str(given), str(self.data.answer))
        return float(given == self.data.answer)


class ArithmeticTaskset(Taskset[ArithmeticTask, ArithmeticConfig]):
    """Generates sums without end, from a seed."""

    INFINITE = True

    def load(self) -> Iterator[ArithmeticTask]:
        config = self.config
        draw = random.Random(config.seed)
        for idx in itertools.count():
            left, right = (draw.randrange(10 ** (config.digits - 1), 10**config.digits) for _ in range(2))
            sign = draw.choice(config.operators)
            data = ArithmeticData(
                idx=idx,
                prompt=f"What is {left} {sign} {right}?",
                system_prompt=config.system_prompt,
                answer=_OPERATIONS[sign](left, right),
            )
            yield ArithmeticTask(data, config.task)
