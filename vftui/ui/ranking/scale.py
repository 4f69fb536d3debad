"""Places numbers on a line of cells, for the interval bars and the plot."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from vftui.analysis.summary import Summary


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, values: Iterable[float]) -> "Scale":
        """The scale with round ends that holds the values."""
        finite = [value for value in values if abs(value) < 1e300]
        low, high = min(finite, default=0.0), max(finite, default=1.0)
        if high - low <= max(1e-12, abs(high) * 1e-9):
            return cls(min(0.0, low), max(1.0, high))
        step = 10 ** math.floor(math.log10((high - low) / 2))
        return cls(math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step)

    @classmethod
    def of_rewards(cls, summaries: Iterable[Summary]) -> "Scale":
        ends = (end for each in summaries for end in (each.mean, *(each.ci95 or ())))
        return cls.around(end for end in ends if end is not None)

    def place(self, value: float, cells: int) -> int:
        """The cell that a value falls in, from 0."""
        form = math.log if self.is_log else float
        low, high, at = (form(each) for each in (self.low, self.high, max(self.low, min(value, self.high))))
        return round((at - low) / (high - low) * (cells - 1))

    def ends(self) -> tuple[str, str]:
        return tick(self.low), tick(self.high)


def tick(value: float) -> str:
    return f"{value:z.4g}"
