"""Reads what the grid shows of a task beyond its outcomes: its prompt, and one eval's rollouts of it."""

from dataclasses import dataclass

from vftui.analysis.comparing.pairing_by_data import last_message
from vftui.analysis.ranking.task_grid import Column, TaskGrid
from vftui.core.text import Json, one_line
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow
from vftui.store.run_folders.folder import RunFolder
from vftui.ui import wording
from vftui.ui.watched_run import RunSource

_LONGEST_PROMPT = 600


@dataclass(frozen=True, slots=True)
class TaskText:
    ref: str = ""
    prompt: str = ""


class GridReader:
    """Reads the grid's tasks and rollouts, on one connection for each run. Its calls block."""

    def __init__(self, folders: list[RunFolder]) -> None:
        self._sources = {whole: RunSource(whole) for whole in {folder.only([]) for folder in folders}}
        self._preambles: dict[RunFolder, str] = {}

    def close(self) -> None:
        for source in self._sources.values():
            source.close()

    def text(self, grid: TaskGrid, task: int) -> TaskText:
        """The start of the prompt, less a long beginning that the taskset's prompts share."""
        column = grid.first_with(task)
        stored = self._reader(column).task(column.task_ids[task])
        prompt = wording.after_preamble(last_message(stored.data), self._preamble(column))
        rows = self.rollouts(column, task)
        title = rows[0].task_title if rows else None
        said = f"{title}: {prompt}" if title and prompt else title or prompt
        return TaskText(
            one_line(rows[0].task_ref if rows else str(stored.idx)), one_line(said, _LONGEST_PROMPT)
        )

    def rollouts(self, column: Column, task: int) -> list[RolloutRow]:
        rows = self._reader(column).rollouts_of(column.tasks_at(task))
        return [row for row in rows if (row.eval_id,) == column.folder.evals]

    def info(self, column: Column, row: RolloutRow) -> Json:
        return self._reader(column).preview(row, 0).info

    def _reader(self, column: Column) -> RunReader:
        return self._sources[column.folder.only([])].reader()

    def _preamble(self, column: Column) -> str:
        if column.folder not in self._preambles:
            step = max(1, len(column.task_ids) // wording.SAMPLED_PROMPTS)
            ids = [
                each for task in range(0, len(column.task_ids), step) for each in column.tasks_at(task)[:1]
            ]
            prompts = (last_message(self._reader(column).task(each).data) for each in ids)
            self._preambles[column.folder] = wording.preamble_of(prompts)
        return self._preambles[column.folder]
