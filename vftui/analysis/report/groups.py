"""The groups of a report: each taskset's results, split by the fields that say the most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from vftui.analysis.present.cells import summary_row, value_cell
from vftui.analysis.report.markup import Html, Section, join, left_out, section, table, tag, within
from vftui.analysis.report.names import Name
from vftui.analysis.results import break_down
from vftui.analysis.summary import Breakdown, Summary
from vftui.core.errors import InputError
from vftui.core.formatting import score
from vftui.core.task_data import WireTaskData
from vftui.core.text import flatten, one_line, to_json_text
from vftui.store.filtering.fields import Fields
from vftui.store.filtering.filters import Filter
from vftui.store.queries import selection
from vftui.store.reader import RunReader

_MOST_BYTES = 300_000
_MOST_ROWS, _MOST_COLUMNS = 60, 12
_SAMPLED_TASKS = 200
_FEW_VALUES, _TASKS_A_VALUE = 12, 3
# Each field costs a pass over the rollouts, so a large run is split by fewer.
_MOST_FIELDS, _ROLLOUTS_TO_SPLIT = 4, 500_000
_NOT_GROUPS = {*WireTaskData.model_fields, "answer", "choices"}


def groups_section(
    reader: RunReader, summary: Summary, where: Filter | None, by: str | None, names: Mapping[int, Name]
) -> Section | None:
    """Build the section that splits the results by fields. `names` has each eval by its id, in the columns' order."""
    breakdowns = [break_down(reader, by, where)] if by else []
    most = min(_MOST_FIELDS, max(1, _ROLLOUTS_TO_SPLIT // max(1, summary.rollouts.total)))
    for name in _fields_to_group_by(reader, summary)[:most]:
        with suppress(InputError):  # The run lacks the field, or it has far more values than the sample had.
            field = Fields(reader, summary.run).to_group_by(name).name
            if all(field != each.field for each in breakdowns):
                breakdowns.append(break_down(reader, field, where))
    found = [
        each for at, split in enumerate(breakdowns) for each in _tables(split, names, bool(by) and not at)
    ]
    tasksets = [each.taskset for each in summary.run.evals]
    tables = [html for _, html in sorted(found, key=lambda pair: tasksets.index(pair[0]))]
    kept = within(_MOST_BYTES, tables)
    note = tag(
        "p.note", "The mean reward and its 95% interval. No difference between groups has been tested."
    )
    return section("groups", "Groups", tables and note, kept, left_out(len(kept), len(tables), "tables"))


def _fields_to_group_by(reader: RunReader, summary: Summary) -> list[str]:
    """Each benchmark's usual field, and then fields of the tasks that have few values. Tasksets take turns."""
    ranks: dict[str, int] = {}
    for own in {each.run.taskset: each for each in summary.each_eval}.values():
        usual = [own.usual_group] if own.usual_group else []
        values: defaultdict[str, Counter[object]] = defaultdict(Counter)
        for data in selection.spread_of_tasks(reader, own.run.evals[0].id, _SAMPLED_TASKS):
            for name, value in flatten(data).items():
                if isinstance(value, int) or (isinstance(value, str) and 0 < len(value) <= 60):
                    values[name][value] += 1
        few = [
            name
            for name, seen in values.items()
            if 1 < len(seen) <= min(_FEW_VALUES, seen.total() / _TASKS_A_VALUE)
            and name.partition(".")[0] not in _NOT_GROUPS
        ]
        for rank, name in enumerate([*usual, *few]):
            ranks.setdefault(f"task.{name}", rank)
    return sorted(ranks, key=ranks.__getitem__)


def _tables(
    breakdown: Breakdown, names: Mapping[int, Name], was_asked_for: bool
) -> Iterator[tuple[str, Html]]:
    """Each taskset that the field splits, with its table."""
    tasksets: defaultdict[str, dict[str, dict[int, Summary]]] = defaultdict(dict)
    labels = {}
    for group in breakdown.groups:
        labels[key := to_json_text(group.value)] = value_cell(group.value, 60)
        for summary in (each for each in group.summary.each_eval if each.run.evals[0].id in names):
            tasksets[summary.run.taskset].setdefault(key, {})[summary.run.evals[0].id] = summary
    for taskset, groups in tasksets.items():
        is_scored = any(each.mean is not None for own in groups.values() for each in own.values())
        if not (was_asked_for or (is_scored and len(groups) > 1)):
            continue
        present_evals = {eval_id for own in groups.values() for eval_id in own}
        columns = [each for each in names if each in present_evals][:_MOST_COLUMNS]
        field = one_line(breakdown.field.removeprefix("task."), 60)
        head = [
            tag("th", field),
            tag("th.number", "tasks"),
            *(tag("th.mean", names[each].html) for each in columns),
        ]
        rows = [_row(labels[key], groups[key], columns) for key in list(groups)[:_MOST_ROWS]]
        yield (
            taskset,
            join(
                tag("h3", f"{one_line(taskset, 60)} by {field}"),
                table(head, rows, "groups"),
                left_out(len(rows), len(groups), "values", "vftui report --by lists them all."),
                left_out(len(columns), len(present_evals), "evals"),
            ),
        )


def _row(label: str, summaries: dict[int, Summary], columns: Sequence[int]) -> Html:
    tasks = [summaries[each].tasks_scored for each in columns if each in summaries] or [0]
    counted = "–".join(f"{count:,}" for count in dict.fromkeys((min(tasks), max(tasks))))
    return tag(
        "tr", tag("th", label), tag("td.number", counted), (_cell(summaries.get(each)) for each in columns)
    )


def _cell(summary: Summary | None) -> Html:
    if summary is None:
        return tag("td")
    cells = summary_row(summary, 0, with_cost=False)
    mean = summary.mean
    shade = f"shade{round(mean * 5)}" if mean is not None and 0 <= mean <= 1 else ""
    roles = summary.counted_roles if summary.counted_roles[1:] else []
    of_roles = (tag("small", f"{one_line(role.name, 30)} {score(role.reward.mean)}") for role in roles)
    return tag(f"td.mean.{shade}", cells["reward"], tag("small", cells["95% CI"]), of_roles)
