"""The top of a report: the answer, the ranking, and the plots of each taskset."""

from collections.abc import Iterator, Sequence

from vftui.analysis.present.cells import any_cost_known, cost_cell, filled
from vftui.analysis.present.origins import inherited_note
from vftui.analysis.present.roles import COLUMNS, over_roles, whose_mean
from vftui.analysis.ranking import present_ranking
from vftui.analysis.ranking.table import Entry, Ranking
from vftui.analysis.report.markup import Html, Section, join, left_out, section, table, tag, within
from vftui.analysis.report.names import row_names
from vftui.analysis.report.plots import Point, plots
from vftui.analysis.summary import Summary
from vftui.core.calls import total_spend
from vftui.core.formatting import count_of, interval, money, score
from vftui.core.text import one_line

_TABLE_BYTES, _PLOTS_BYTES = 200_000, 300_000
_MOST_TASKSETS, _MOST_POINTS, _MOST_WARNINGS = 24, 30, 40
_COLUMNS = {
    "scored": "scored",
    "errors": "errors",
    "cost": "cost",
    "judges": "judges",
    "time": "time a rollout",
    "state": "",
}


def answer(ranking: Ranking, evals: Sequence[Summary], caution: str) -> Html:
    """Which is best on each taskset, what a reader must know before trusting that, and the totals."""
    lines = (
        join(tag("dt", one_line(taskset, 60)), tag("dd", _conclusion(ranking, taskset)))
        for taskset in ranking.tasksets[:_MOST_TASKSETS]
    )
    totals = (tag("div", tag("b", value), tag("small", label)) for label, value in _totals(ranking, evals))
    return join(
        tag("dl.answer", lines),
        (tag("p.caution", one_line(text, 500)) for text in (*_state(ranking, evals), caution) if text),
        tag("div.totals", totals),
    )


def _conclusion(ranking: Ranking, taskset: str) -> Html:
    row, entry = ranking.column(taskset)[0]
    summary, name = entry.summary, one_line(row.name, 200)
    if summary.mean is None:
        return join("The taskset has no reward." if summary.rollouts.scored else "Nothing was scored.")
    sentence = present_ranking.conclusion(ranking, taskset)
    ci95 = summary.ci95 and join(", ", tag("span", f"95% CI {interval(summary.ci95)}"))
    cost = f", at {money(summary.mean_model_cost_usd)} a rollout" if summary.mean_model_cost_usd else ""
    result = join(
        f"scored {score(summary.mean)} over {count_of(summary.tasks_scored, 'task')}", ci95, cost, "."
    )
    if not sentence:
        return join(tag("b", name), " ", result)
    before, named, after = sentence.partition(name)
    return join(before, tag("b", named), after, tag("small", "It ", result))


def _state(ranking: Ranking, evals: Sequence[Summary]) -> Iterator[str]:
    if ranking.where:
        yield f"Every figure is of only the rollouts that match the filter {ranking.where}"
    if pooled := [each for each in evals if each.mean is not None and each.counted_roles[1:]]:
        what = whose_mean(pooled[0]) if len(evals) == 1 else "a mean over its trainable roles"
        yield f"The reward of an episode is {what}. Roles, below, has each role's own."
    if any(each.without_steered for each in evals):
        steered = count_of(sum(each.rollouts.steered for each in evals), "rollout")
        yield f"A user steered {steered}, and the means include those that were scored."
    if unfinished := sum(each.rollouts.unfinished for each in evals):
        is_live = any(each.run.live for each in evals)
        why = "The run was still going when this was written" if is_live else "The run stopped early"
        yield f"{why}, with {count_of(unfinished, 'rollout')} unfinished."


def _warnings(texts: Sequence[str]) -> Html | None:
    shown = [tag("li", one_line(text, 500)) for text in texts[:_MOST_WARNINGS]]
    title = tag("summary", f"{count_of(len(texts), 'note')} on how these were compared")
    listed = tag("ul", shown), left_out(len(shown), len(texts), "notes")
    return tag("details.caution", title, listed, open=None if texts[3:] else "") if texts else None


def _totals(ranking: Ranking, evals: Sequence[Summary]) -> Iterator[tuple[str, str]]:
    counts = {"model": len({row.model for row in ranking.rows}), "taskset": len(ranking.tasksets)}
    if evals[1:]:
        for noun, count in (counts | {"eval": len(evals)}).items():
            yield noun + "s" * (count != 1), f"{count:,}"
    for label, key in (
        ("rollouts scored", "scored"),
        ("errored", "errored"),
        ("saved by the race", "skipped"),
    ):
        if (count := sum(getattr(each.rollouts, key) for each in evals)) or key != "skipped":
            yield label, f"{count:,}"
    if any_cost_known([spend := total_spend(each.full_spend for each in evals)]):
        yield "total cost", cost_cell(spend, any(each.run.live for each in evals))


def ranking_section(ranking: Ranking) -> Section | None:
    tasksets, with_cost = ranking.tasksets[:_MOST_TASKSETS], present_ranking.has_costs(ranking)
    cells = [present_ranking.row_cells(row, with_cost) for row in ranking.rows]
    shown, names, is_a_choice = filled(_COLUMNS, cells), row_names(ranking), len(ranking.rows) > 1
    head = [
        tag("th", "model"),
        *(tag("th", one_line(taskset, 60)) for taskset in tasksets),
        *(tag("th.number", _COLUMNS[key]) for key in shown),
    ]
    rows = (
        tag(
            "tr",
            tag("th", names[row.name].html),
            (_result(row.entries.get(taskset), is_a_choice) for taskset in tasksets),
            (tag("td.note" if key == "state" else "td.number", own[key]) for key in shown),
        )
        for row, own in zip(ranking.rows, cells, strict=True)
    )
    kept = within(_TABLE_BYTES, rows)
    marks = present_ranking.legend(ranking) * is_a_choice
    legend = ["The mean reward, and its 95% interval.", *marks, *present_ranking.cost_legend(ranking)]
    return section(
        "ranking",
        "Ranking" if is_a_choice else "Result",
        table(head, kept, "ranking"),
        tag("p.note.legend", (tag("span", each) for each in legend)),
        (tag("p.note", line) for line in present_ranking.common_failure_lines(ranking)[:_MOST_TASKSETS]),
        (note := inherited_note(ranking.summaries)) and tag("p.note", note),
        left_out(len(kept), len(ranking.rows), "rows"),
        left_out(len(tasksets), len(ranking.tasksets), "tasksets"),
        _warnings(ranking.warnings),
    )


def _result(entry: Entry | None, is_a_choice: bool) -> Html:
    if entry is None:
        return tag("td")
    cells = present_ranking.entry_cells(entry)
    is_top = is_a_choice and entry.standing in ("best", "tied")
    mark = tag("span.mark", cells["mark"], title=cells["p"] and f"p {cells['p']}") if is_a_choice else None
    rest = cells["unsteered"] and tag("div", tag("small", f"unsteered {cells['unsteered']}"))
    over = over_roles(len(entry.summary.counted_roles))
    shown = tag("b", cells["reward"]), mark, tag("small", cells["95% CI"] + over), rest
    return tag(f"td.result.{'top' * is_top}", shown)


def roles_section(ranking: Ranking) -> Section | None:
    lines, numeric = present_ranking.roles_table(ranking, COLUMNS)
    if not lines:
        return None

    def cells(kind: str, line: list[str]) -> list[Html]:
        return [tag(f"{kind}.{'number' * (at in numeric)}", text) for at, text in enumerate(line)]

    kept = within(_TABLE_BYTES, (tag("tr", cells("td", line)) for line in lines[1:]))
    note = (
        "A role's traces are averaged in each episode. Turns are those of one trace, and the cost is of all."
    )
    shown = (
        table(cells("th", lines[0]), kept),
        tag("p.note", note),
        left_out(len(kept), len(lines) - 1, "roles"),
    )
    return section("roles", "Roles", shown)


def plots_section(ranking: Ranking) -> Section | None:
    names = row_names(ranking)

    def of_taskset(taskset: str) -> Html:
        points = [
            Point(names[row.name], entry.summary.mean, entry.summary.ci95, entry.summary.mean_model_cost_usd)
            for row, entry in ranking.column(taskset)
            if entry.summary.mean is not None
        ]
        drawn = plots(points[:_MOST_POINTS])
        more = left_out(_MOST_POINTS, len(points), "evals")
        return drawn and join(tag("h3", one_line(taskset, 60)), drawn, more)

    figures = list(filter(None, map(of_taskset, ranking.tasksets)))
    kept = within(_PLOTS_BYTES, figures)
    return section("plots", "Plots", kept, left_out(len(kept), len(figures), "tasksets"))
