"""The benchmarks that run by name. It imports none of them, so the app and `vftui tasksets` list them at no cost."""

from dataclasses import dataclass

_PACKAGE = "vftui.tasksets.benchmarks"


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    taskset: str
    """Its class, as `module:Class`."""
    about: str
    tasks: int
    by: str | None = None
    """The task field that its results are usually split by."""
    extra: str | None = None
    """The extra that it needs to run from its own source."""
    licence: str
    credit: str


BENCHMARKS = {
    "gsm8k": Benchmark(
        taskset=f"{_PACKAGE}.mathematics:GSM8KTaskset",
        about="grade-school word problems",
        tasks=1319,
        by="steps",
        licence="MIT",
        credit="Cobbe et al. 2021 (OpenAI)",
    ),
    "math500": Benchmark(
        taskset=f"{_PACKAGE}.mathematics:Math500Taskset",
        about="competition mathematics",
        tasks=500,
        by="subject",
        extra="math",
        licence="MIT",
        credit="Hendrycks et al. 2021; the 500 were chosen by Lightman et al. 2023 (OpenAI)",
    ),
    "aime": Benchmark(
        taskset=f"{_PACKAGE}.mathematics:AIMETaskset",
        about="the AIME exams of 2024 to 2026",
        tasks=90,
        by="year",
        extra="data",
        licence="the problems belong to the MAA (terms not confirmed)",
        credit="the Mathematical Association of America; copies by Maxwell-Jia and math-ai",
    ),
    "mmlu": Benchmark(
        taskset=f"{_PACKAGE}.multiple_choice:MMLUTaskset",
        about="multiple choice in 57 subjects",
        tasks=14042,
        by="subject",
        extra="data",
        licence="MIT",
        credit="Hendrycks et al. 2021",
    ),
    "mmlu-pro": Benchmark(
        taskset=f"{_PACKAGE}.multiple_choice:MMLUProTaskset",
        about="harder, with up to ten choices",
        tasks=12032,
        by="category",
        extra="data",
        licence="MIT for the data (not confirmed); its repository is Apache-2.0",
        credit="Wang et al. 2024 (TIGER-Lab)",
    ),
    "gpqa": Benchmark(
        taskset=f"{_PACKAGE}.multiple_choice:GPQATaskset",
        about="graduate science, the Diamond set",
        tasks=198,
        by="domain",
        licence="CC BY 4.0 (not confirmed); the authors ask that no example is published",
        credit="Rein et al. 2023; the copy is OpenAI's",
    ),
    "bbh": Benchmark(
        taskset=f"{_PACKAGE}.bbh:BBHTaskset",
        about="27 hard tasks from BIG-Bench",
        tasks=6511,
        by="subtask",
        licence="MIT",
        credit="Suzgun et al. 2022, and the authors of BIG-Bench",
    ),
    "simpleqa": Benchmark(
        taskset=f"{_PACKAGE}.simpleqa:SimpleQATaskset",
        about="short facts, marked by a judge",
        tasks=4326,
        by="topic",
        licence="MIT (not confirmed)",
        credit="Wei et al. 2024 (OpenAI)",
    ),
    "humaneval": Benchmark(
        taskset=f"{_PACKAGE}.coding:HumanEvalTaskset",
        about="Python functions from docstrings",
        tasks=164,
        licence="MIT",
        credit="Chen et al. 2021 (OpenAI)",
    ),
    "mbpp": Benchmark(
        taskset=f"{_PACKAGE}.coding:MBPPTaskset",
        about="short Python programs",
        tasks=257,
        extra="data",
        licence="CC BY 4.0 (not confirmed)",
        credit="Austin et al. 2021 (Google Research)",
    ),
}
BENCHMARK_JUDGES = {"simpleqa": f"{_PACKAGE}.simpleqa:SimpleQAJudge"}
NOT_ATTEMPTED_METRIC = "not_attempted"
"""The metric that SimpleQA's judge records for a reply with no attempt. The run's F-score is worked out from it."""
