"""Prints the list of `vftui tasksets inspect`."""

from dataclasses import asdict
from itertools import compress
from pathlib import Path

from vftui.cli.output import print_json, print_table, say
from vftui.cli.output.progress import Progress
from vftui.core.errors import InputError, did_you_mean
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.engine.log import capture_log
from vftui.tasksets.inspect.catalogue import ListedTask, catalogue_tasks, file_tasks
from vftui.tasksets.inspect.packages import CATALOGUE

_TITLE_CHARS = 48
_MOST_REASONS = 3


def list_inspect_tasks(word: str, venv: Path | None, as_json: bool) -> None:
    """Print the tasks of the file that `word` names, or else those of the catalogue that mention it."""
    if word.endswith(".py"):
        if not (listed := file_tasks(Path(word))):
            raise InputError(f"{word} has no task. Mark a function at its top level with @task.")
    else:
        with Progress() as progress, capture_log(progress.warn, progress.preparing):
            listed = _mentioning(word, catalogue_tasks(venv))
    if as_json:
        print_json([asdict(task) for task in listed])
        return
    prefix = "" if word.endswith(".py") else f"{CATALOGUE}/"
    rows = [["name", "samples", "title", "needs"]]
    for task in listed:
        samples, title = f"{task.samples:,}" if task.samples else "", one_line(task.title, _TITLE_CHARS)
        needs = "refused" if task.refused else " ".join(task.needs)
        rows.append([task.name.removeprefix(prefix), samples, title, needs])
    used = [any(column[1:]) for column in zip(*rows, strict=True)]
    print_table([list(compress(row, used)) for row in rows], numeric={1} if used[1] else ())
    _explain_refusals(listed)
    say(f"Run one with: vftui run inspect:{prefix}NAME -m MODEL")


def _mentioning(word: str, tasks: list[ListedTask]) -> list[ListedTask]:
    def text_of(task: ListedTask) -> str:
        return " ".join(
            [task.name, task.title, task.group or "", *task.needs, "refused" if task.refused else ""]
        )

    if found := [task for task in tasks if word.lower() in text_of(task).lower()]:
        return found
    near = did_you_mean(word, (task.name.partition("/")[2] for task in tasks))
    raise InputError(f"no task of inspect-evals mentions '{word}'.{near}")


def _explain_refusals(listed: list[ListedTask]) -> None:
    by_reason: dict[str, list[str]] = {}
    for task in listed:
        if task.refused:
            by_reason.setdefault(task.refused, []).append(task.name)
    refused = sum(map(len, by_reason.values()))
    if len(by_reason) > _MOST_REASONS and refused < len(listed):
        say(f"{count_of(refused, 'task')} cannot run as they are. To see why: vftui tasksets inspect refused")
        return
    for reason, (first, *others) in by_reason.items():
        say(f"{first}{f', like {len(others)} more,' if others else ''} {reason}")
