"""GSM8K, MATH-500 and AIME."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from vftui.tasksets.benchmarks.base import BenchmarkConfig, BenchmarkTaskset
from vftui.tasksets.dataset.config import HUB_PREFIX, Match, Source, Template
from vftui.tasksets.dataset.fields import Row

_GSM8K = (
    "https://raw.githubusercontent.com/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c"
    "/grade_school_math/data"
)
_AIME = {
    2024: "hf://Maxwell-Jia/AIME_2024@8d88b2876a82a080e2f172cc9b25d0d9d2cb4792",
    2025: "hf://math-ai/aime25@563bb8404243c5f09de6ec262f2db674fe5bce9b",
    2026: "hf://math-ai/aime26@79037aebdb6580008fb960d17cb21fd3099083e3",
}
_IN_A_BOX = "{problem}\n\nWork it out step by step, and put your final answer in \\boxed{{}}."


class GSM8KConfig(BenchmarkConfig):
    protocol: str = "gsm8k/1"
    path: Source = f"{_GSM8K}/test.jsonl"
    prompt_template: Template | None = (
        '{question}\n\nWork it out step by step, and end with a line that has "Answer: " and the number.'
    )
    match: Match = "numeric"


class GSM8KTaskset(BenchmarkTaskset[GSM8KConfig]):
    def rows(self, source: GSM8KConfig) -> Iterator[Row]:
        if source.is_the_pinned_source and source.split:
            source = source.model_copy(update={"path": f"{_GSM8K}/{source.split}.jsonl", "split": None})
        elif source.path.startswith(HUB_PREFIX):
            source = source.model_copy(update={"subset": source.subset or "main"})
        return super().rows(source)

    def fields(self, row: Row) -> dict[str, Any]:
        working, mark, _ = str(row.values.get("answer")).partition("####")
        return {"steps": len(working.strip().splitlines()) if mark else None, **row.values}


class Math500Config(BenchmarkConfig):
    protocol: str = "math500/1"
    path: Source = (
        "https://huggingface.co/datasets/HuggingFaceH4/MATH-500/resolve"
        "/6e4ed1a2a79af7d8630a6b768ec859cb5af4d3be/test.jsonl"
    )
    prompt_template: Template | None = _IN_A_BOX
    match: Match = "math"


class Math500Taskset(BenchmarkTaskset[Math500Config]):
    pass


class AIMEConfig(BenchmarkConfig):
    protocol: str = "aime/1"
    path: Source | None = None  # type: ignore[assignment]
    """Unset, each year comes from its own source."""
    years: Annotated[list[Literal[2024, 2025, 2026]], Field(min_length=1)] = [2024, 2025, 2026]
    prompt_template: Template | None = _IN_A_BOX
    match: Match = "numeric"


class AIMETaskset(BenchmarkTaskset[AIMEConfig]):
    def rows(self, source: AIMEConfig) -> Iterator[Row]:
        if source.path:
            is_narrowed = source.years != list(_AIME)
            rows = super().rows(source)
            yield from (r for r in rows if not is_narrowed or r.values.get("year") in [*source.years, None])
            return
        for year in sorted(set(source.years)):
            for row in super().rows(source.model_copy(update={"path": _AIME[year]})):
                yield replace(row, values=row.values | {"year": year})

    def fields(self, row: Row) -> dict[str, Any]:
        values = {name.lower(): value for name, value in row.values.items()}
        year = re.match(r"(?:19|20)\d\d\b", str(values.get("year") or values.get("id")))
        return values | {"year": int(year[0]) if year else None}
