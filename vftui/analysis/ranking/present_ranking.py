"""Turns a ranking into labelled cells of plain text, for the terminal, the app, Markdown and HTML."""

from collections.abc import Sequence

from vftui.analysis.present.cells import (
    any_cost_known,
    cost_cell,
    count_cells,
    filled,
    judges_cell,
    summary_row,
)
from vftui.analysis.present.parts import Cells
from vftui.analysis.present.roles import NUMERIC, over_roles, role_cells
from vftui.analysis.ranking.standings import Standing
from vftui.analysis.ranking.table import Entry, Ranking, Row
from vftui.analysis.summary import Summary
from vftui.core.calls import total_spend
from vftui.core.formatting import (
    NO_VALUE,
    count_of,
    duration,
    interval,
    p_number,
    p_text,
    score,
    signed,
    some_of,
)
from vftui.core.text import one_line
from vftui.store.rows import BEATEN, WON

MARKS: dict[Standing, str] = {"best": "★", "tied": "=", "worse": "", "unknown": "?"}
_MEANINGS: dict[Standing, str] = {
    "best": "best",
    "tied": "not clearly worse (paired tests at 5%, Holm's correction)",
    "unknown": "not tested against the best",
}
_MOST_NAMED = 3


def entry_cells(entry: Entry, with_cost: bool = True) -> Cells:
    """Return one eval's cells: those of any summary, its `mark`, its `p` against the best and its `state`."""
    summary = entry.summary
    cells = summary_row(summary, summary.run.heartbeat, with_cost)
    running = summary.phases["running"]
    return cells | {
        "mark": "" if summary.mean is None else MARKS[entry.standing],
        "p": "" if entry.p_value is None else p_number(entry.p_value),
        "errors": cells["errors"] if summary.rollouts.errored else "",
        "time": "" if running is None else duration(running),
        "state": state_of(entry),
    }


def state_of(entry: Entry) -> str:
    """Return why an eval has fewer results than it was to have, if it has ended so."""
    summary = entry.summary
    if summary.stop_reason in (BEATEN, WON):
        return "beaten" if summary.stop_reason == BEATEN else "won the race"
    if is_cut_short(summary):
        return f"stopped: {summary.stop_reason}" if summary.stop_reason else summary.status
    return ""


def is_cut_short(summary: Summary) -> bool:
    """Return whether an eval was stopped by a failure of its own, or with a run that has no other."""
    is_own = summary.run.evals[0].stop_reason is not None or not summary.run.is_part
    return is_own and summary.status in ("stopped", "crashed") and summary.rollouts.unfinished > 0


def entry_fields(entry: Entry) -> dict[str, list[str]]:
    """Return one eval's results as labelled lists of parts, with the most important first in each."""
    summary, cells = entry.summary, entry_cells(entry)
    tasks = [count_of(summary.tasks_scored, "task")] if summary.tasks_scored else []
    difference = "" if entry.difference is None else signed(entry.difference)
    cost = cells["cost a rollout"] and f"{cells['cost a rollout']} a rollout"
    own = f"{cost_cell(summary.spend, summary.run.live)} in this run" if summary.inherited.cost_pico else ""
    counts = count_cells(summary.rollouts)
    rest = f"unsteered {score(summary.without_steered.mean)}" if summary.without_steered else ""
    over = over_roles(len(summary.counted_roles))
    fields = {
        "reward": [f"{cells['reward']} {cells['95% CI']}".rstrip() + over, rest, *tasks],
        "roles": [f"{one_line(role.name)} {score(role.reward.mean)}" for role in summary.roles],
        "vs best": [
            difference,
            "" if entry.p_value is None else p_text(entry.p_value),
            f"{entry.paired:,} paired" if entry.paired else "",
        ],
        "state": [
            cells["state"],
            f"{summary.rollouts.skipped:,} skipped" if summary.rollouts.skipped else "",
        ],
        "errors": [f"{kind.count:,} × {one_line(kind.type)}: {kind.example}" for kind in summary.errors],
        "cost": [cells["cost"] if any_cost_known([summary.model_spend]) else "", cost, own],
        "judges": [cells["judges"]],
        "time": [cells["time"] and f"{cells['time']} a rollout"],
        "done": [*counts.values(), cells["truncated"] and f"{cells['truncated']} truncated"],
    }
    return {label: list(filter(None, parts)) for label, parts in fields.items() if any(parts)}


def has_costs(ranking: Ranking) -> bool:
    return any_cost_known(summary.model_spend for summary in ranking.summaries)


def row_cells(row: Row, with_cost: bool = True) -> Cells:
    """Return a row's names, and its counts, cost and mean running time of a rollout over all of its tasksets."""
    summaries = [entry.summary for entry in row.entries.values()]
    scored, total, errored = (
        sum(getattr(each.rollouts, key) for each in summaries) for key in ("scored", "total", "errored")
    )
    timed = [
        (seconds, each.rollouts.done) for each in summaries if (seconds := each.phases["running"]) is not None
    ]
    done = sum(count for _, count in timed)
    spend, is_live = (
        total_spend(each.model_spend for each in summaries),
        any(each.run.live for each in summaries),
    )
    return {
        "model": one_line(row.model, 1000),
        "variant": one_line(row.variant, 1000),
        "scored": f"{scored:,}/{total:,}",
        "errors": f"{errored:,}",
        "cost": cost_cell(spend, is_live) if with_cost else "",
        "judges": judges_cell(total_spend(each.judging_spend for each in summaries), is_live),
        "time": duration(sum(seconds * count for seconds, count in timed) / done) if done else "",
        "state": _row_state(row),
    }


def _row_state(row: Row) -> str:
    states = {one_line(taskset, 60): state_of(entry) for taskset, entry in row.entries.items()}
    if len(distinct := set(states.values())) == 1:
        return distinct.pop()
    return ", ".join(f"{state} on {taskset}" for taskset, state in states.items() if state)


def result_cell(entry: Entry | None) -> str:
    """Return an eval's mean, interval and mark, such as `0.560 [0.533, 0.587] ★`."""
    if entry is None or entry.summary.mean is None:
        return NO_VALUE if entry else ""
    parts = score(entry.summary.mean), interval(entry.summary.ci95), MARKS[entry.standing]
    return " ".join(filter(None, parts)) + over_roles(len(entry.summary.counted_roles))


def table(ranking: Ranking) -> tuple[list[list[str]], list[int]]:
    """Return the table with its header first, and which of its columns hold numbers."""
    rows = [row_cells(row, has_costs(ranking)) for row in ranking.rows]
    before, after = (
        filled(keys, rows)
        for keys in (("model", "variant"), ("scored", "errors", "cost", "judges", "time", "state"))
    )
    lines = [[*before, *(one_line(name, 60) for name in ranking.tasksets), *after]]
    for row, cells in zip(ranking.rows, rows, strict=True):
        results = (result_cell(row.entries.get(taskset)) for taskset in ranking.tasksets)
        lines.append([*(cells[key] for key in before), *results, *(cells[key] for key in after)])
    first = len(before) + len(ranking.tasksets)
    return lines, [at for at, key in enumerate(after, first) if key != "state"]


def roles_table(ranking: Ranking, columns: Sequence[str]) -> tuple[list[list[str]], list[int]]:
    """Return a table as `table` does, with a line for each role of each eval. It is empty if no eval has an env."""
    names_evals = sum(len(row.entries) for row in ranking.rows) > 1
    rows = [
        role_cells(role, entry.summary.run.live)
        | {
            "eval": one_line(row.name, 1000) * names_evals,
            "taskset": one_line(taskset, 60) * bool(ranking.tasksets[1:]),
        }
        for row in ranking.rows
        for taskset, entry in row.entries.items()
        for role in entry.summary.roles
    ]
    shown = filled(("eval", "taskset", *columns), rows)
    entries = (entry for row in ranking.rows for entry in row.entries.values())
    if not any_cost_known(role.model_spend for entry in entries for role in entry.summary.roles):
        shown = [key for key in shown if key != "cost"]
    lines = [shown, *([row[key] for key in shown] for row in rows)] if rows else []
    return lines, [at for at, key in enumerate(shown) if key in NUMERIC]


def legend(ranking: Ranking) -> list[str]:
    """Return the meaning of each mark that the table has."""
    used = {
        entry.standing
        for row in ranking.rows
        for entry in row.entries.values()
        if entry.summary.mean is not None
    }
    return [f"{MARKS[standing]} {meaning}" for standing, meaning in _MEANINGS.items() if standing in used]


def conclusion(ranking: Ranking, taskset: str, most_named: int = _MOST_NAMED) -> str:
    """Return in one sentence which is best on a taskset, or nothing if there is no choice to make."""
    column = [(row, entry) for row, entry in ranking.column(taskset) if entry.summary.mean is not None]
    if len(column) < 2:
        return ""
    best = one_line(column[0][0].name, 200)
    close = [(one_line(row.name, 200), entry) for row, entry in column[1:] if entry.standing == "tied"]
    level = [name for name, entry in close if entry.summary.mean == column[0][1].summary.mean]
    tied = [name for name, _ in close if name not in level]
    untested = (
        len(ranking.column(taskset)) - 1 - sum(entry.standing in ("tied", "worse") for _, entry in column)
    )
    rest = f" It could not be tested against {count_of(untested, 'eval')}." if untested else ""
    if any(entry.summary.counted_roles[1:] for _, entry in column):
        rest += " That is by a mean over several roles, which is no one player's score."

    def listed(names: list[str], word: str) -> str:
        return count_of(len(names), "other") if close[most_named:] else f" {word} ".join(names)

    if level:
        ahead = f", and is not clearly better than {listed(tied, 'or')}" if tied else ""
        return f"{best} ties with {listed(level, 'and')} for first place{ahead}.{rest}"
    if tied:
        return f"{best} leads, but is not clearly better than {listed(tied, 'or')}.{rest}"
    if not any(entry.standing == "worse" for _, entry in column):
        return f"{best} has the highest mean.{rest}"
    return f"{best} is clearly the best{' of those tested' * bool(untested)}.{rest}"


def conclusions(ranking: Ranking) -> list[str]:
    """Return the conclusion for each taskset that has one, under the taskset's name."""
    said = ((taskset, conclusion(ranking, taskset)) for taskset in ranking.tasksets)
    return [f"On {one_line(taskset, 60)}, {sentence}" for taskset, sentence in said if sentence]


def common_failure_lines(ranking: Ranking) -> list[str]:
    """Return a sentence for each taskset with tasks that every eval failed."""
    return [
        f"On {one_line(taskset, 60)}, every eval failed the same {count_of(found.tasks, 'task')}: "
        f"{some_of(found.examples, _MOST_NAMED, found.tasks)}. The expected answers or the marking may be wrong."
        for taskset, found in ranking.failed_by_all.items()
    ]


def cost_legend(ranking: Ranking) -> list[str]:
    """Return what the table's costs leave out, if anything."""
    rows = [row_cells(row) for row in ranking.rows] if has_costs(ranking) else []
    meanings = {
        "cost is the model's own, without the judges": any(
            each.judging_spend.calls for each in ranking.summaries
        ),
        "≥ at least: some calls reported no usage": any("≥" in row["cost"] + row["judges"] for row in rows),
    }
    return [meaning for meaning, applies in meanings.items() if rows and applies]


def legend_line(ranking: Ranking) -> str:
    return " · ".join([*legend(ranking), *cost_legend(ranking), "time is that of one rollout"])
