"""What a dry run says, as the labelled lines of the dialog that asks whether to start."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.cells import cell_len

from vftui.core.formatting import count_of, money
from vftui.core.text import Json, one_line
from vftui.ui.strips import cell, ending

Fact = tuple[str, str, str]
"""A label, cleaned text, and its style."""

_LONGEST = 400
_WIDTH = 53
"""Of the text in the dialog, with room for its scrollbar."""
_MOST_EVALS, _MOST_WARNINGS = 100, 10


def plan_facts(plan: Json, remarks: str) -> Iterator[Fact]:
    """Yield the dialog's lines. The cost and the warnings among `remarks` come before the long list of evals."""
    evals = plan["evals"]
    configs = [each["config"] for each in evals]
    for label, text, style in (*_settings(configs), *_size_and_cost(plan, configs)):
        if text:
            yield label, one_line(text, _LONGEST), style
    warnings = [
        line.removeprefix("warning: ") for line in remarks.splitlines() if line.startswith("warning: ")
    ]
    yield from (("warning", one_line(text, _LONGEST), "$warning") for text in warnings[:_MOST_WARNINGS])
    if evals[1:]:
        yield "evals", "\n".join(_eval_lines(evals)), ""
    if isinstance(prompt := plan["first_task"].get("prompt"), str):
        yield "first task", one_line(prompt, 160), "$muted"


def _settings(configs: list[Json]) -> Iterator[Fact]:
    tasksets, harnesses = ([config[key] for config in configs] for key in ("taskset", "harness"))
    yield "model", _listed(config["model"] for config in configs), "bold"
    yield "endpoint", _listed(config["client"].get("base_url") for config in configs), ""
    names = (
        " ".join(Path(str(each[key])).name for key in ("id", "path") if key in each) for each in tasksets
    )
    yield "taskset", _listed(names), ""
    yield (
        "marking",
        _listed(f"{key} {each[key]}" for each in tasksets for key in ("protocol", "match") if key in each),
        "",
    )
    yield "judges", _listed(judge for config in configs for judge in _judges(config)), ""
    yield "harness", _listed(f"{each['id']}, runtime {each['runtime']['type']}" for each in harnesses), ""


def _size_and_cost(plan: Json, configs: list[Json]) -> Iterator[Fact]:
    config, cost = plan["config"], plan["cost_usd"]
    size = f"{count_of(plan['tasks'] - plan['refused'], 'task')} × {config['num_rollouts']:,}"
    size = f" in {len(configs):,} evals" if configs[1:] else f": {size}"
    yield (
        "size",
        f"{count_of(plan['rollouts'], 'rollout')}{size}, {config['max_concurrent']:,} at once",
        "bold",
    )
    if plan["refused"]:
        yield (
            "refused",
            f"{count_of(plan['refused'], 'task')} more. `vftui run --dry-run` says why",
            "$warning",
        )
    if config.get("race"):
        yield "race", "an eval that is clearly beaten stops early", ""
    if cost and cost[1]:
        yield "cost", f"about {_cost_range(cost)}, by the length of the replies", ""
    if (budget := config.get("max_cost_usd")) is not None:
        yield "budget", money(budget), "bold"
    elif any(map(_may_cost, configs)):
        yield "budget", "none: set max_cost_usd to cap what it spends", "$warning"


def _eval_lines(evals: list[Json]) -> Iterator[str]:
    has_costs = any(each["cost_usd"] and each["cost_usd"][1] for each in evals)
    rows = [
        (
            one_line(each["name"], _LONGEST),
            _cost_range(each["cost_usd"]) if has_costs else count_of(each["rollouts"], "rollout"),
        )
        for each in evals[:_MOST_EVALS]
    ]
    right = max(len(fact) for _, fact in rows)
    left = min(_WIDTH - right - 2, max(cell_len(name) for name, _ in rows))
    for name, fact in rows:
        # Both ends of a name matter: the model is first, and the variant last.
        start = cell(name, left // 2).removesuffix("…") if cell_len(name) > left else ""
        yield f"{cell(start + ending(name, left - cell_len(start)), left)}  {fact:>{right}}"
    if evals[_MOST_EVALS:]:
        yield f"and {len(evals) - _MOST_EVALS:,} more"


def _judges(config: Json) -> list[str]:
    judges = config["taskset"].get("task", {}).get("judges", [])
    return [f"{judge['id']} ({judge.get('model', config['model'])})" for judge in judges]


def _may_cost(config: Json) -> bool:
    return bool(
        config.get("env")
        or _judges(config)
        or not config["model"].startswith("local/")
        or config["client"].get("base_url")
    )


def _cost_range(ends: list[float] | None) -> str:
    return "unknown" if ends is None else f"{money(ends[0])} to {money(ends[1])}"


def _listed(texts: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, texts)))
