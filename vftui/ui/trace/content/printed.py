"""A whole trace as plain text, for `vftui show`. It does not import Textual."""

from vftui.ui.document import Block, plain
from vftui.ui.trace.content import messages, scores
from vftui.ui.trace.content.sections import TraceView, blocks_of, dotted, facts_of


def printed(view: TraceView) -> str:
    """Return what the pager shows of the Messages and Scores tabs, under a title."""
    row, run = view.attempt.row, view.run
    attempt = f"attempt {row.attempt}" if row.attempt > 1 else None
    if row.attempt == 2 and (
        run.rescored_from or run.regraded_from
    ):  # The first is the copy from the source.
        attempt = "scored again"
    title = dotted(f"rollout {row.name}", attempt, run.model, run.taskset, row.task_title)
    conversation = (section for section in messages.sections(view) if section.key != "outcome")
    blocks = blocks_of([*conversation, *scores.sections(view)])
    return plain([Block(title), Block(dotted(*facts_of(row, run))), *blocks], margins=True)
