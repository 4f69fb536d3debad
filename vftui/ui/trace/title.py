"""The lines above a trace: which rollout it is, how it ended, and what has been said of it."""

from rich.style import Style
from textual.strip import Strip

from vftui.analysis.present.parts import ANSWERS, shown
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.core.timing import Phase
from vftui.ui import wording
from vftui.ui.roles import role_parts
from vftui.ui.strips import fitting, joined, labelled, shortened, span, spread
from vftui.ui.theme import Palette
from vftui.ui.trace.content.annotations import in_short, style_of
from vftui.ui.trace.content.sections import TraceView, facts_of

_NAMED_BY_THE_RESULT = ("error", "truncated")
"""The causes that need no mention of their own."""


def heading(view: TraceView, name: Strip, now: float, width: int, palette: Palette) -> list[Strip]:
    row, info = view.attempt.row, view.attempt.main.trace.info
    run = view.run_as_of(row)
    style = wording.phase_style(row, run, palette)
    timer = wording.timer(row, run, now) if view.is_current or row.done else ""
    state = joined([span(wording.phase_word(row, run), style + Style(bold=True)), span(timer, style)], 2)
    label = "reward " if row.phase is Phase.SUCCESS and row.counted and row.reward is not None else ""
    answers = [(key, one_line(shown(info[key]), 30)) for key in ANSWERS if key in info]
    is_steered = any(each.steers for stored in view.attempt.traces for each in stored.trace.interventions)
    result = span(label, palette.muted) + span(wording.result(row, run), palette.strong if label else style)
    of_roles = joined((span(text, palette[name]) for text, name in role_parts(row, run)), 2)
    outcome = [
        *(
            [result, of_roles]
            if row.phase is Phase.SUCCESS
            else [joined([of_roles, result], 1 if row.done else 3)]
        ),
        *(
            [labelled("cause", view.cause, palette)]
            if view.cause and view.cause not in _NAMED_BY_THE_RESULT
            else []
        ),
        *([span("steered", palette.warning)] if is_steered else []),
        *(labelled(key, text, palette) for key, text in answers),
        *(span(fact, palette.muted) for fact in facts_of(row, run)),
    ]
    return [spread(name, state, width), fitting(outcome, width)]


def rollout_name(view: TraceView, palette: Palette) -> Strip:
    row, last = view.attempt.row, view.attempts[-1].attempt
    name = span(one_line(f"task {row.task_ref}"), palette.strong)
    name += span(f" · rollout {row.number}", palette.text)
    if last > 1:
        style = palette.text if view.is_current else palette.warning
        name += span(f" · attempt {row.attempt} of {last}", style)
    if view.run.is_part:
        name += span(f" · {wording.eval_name(view.run)}", palette.text)
    return name + span(f" · {one_line(row.task_title)}" if row.task_title else "", palette.text)


def annotations_line(view: TraceView, width: int, palette: Palette) -> list[Strip]:
    """Return a line with the label, the scans' answers and the latest note, if there are any."""
    notes = [each for each in view.annotations if each.kind == "note"]
    parts = [
        span(f"{one_line(each.name, 30)} ", palette.muted) + span(in_short(each), palette[style_of(each)])
        for each in view.annotations
        if each.kind != "note"
    ]
    if notes:
        parts.append(
            labelled(
                f"{count_of(len(notes), 'note')}:" if notes[1:] else "note", in_short(notes[-1]), palette
            )
        )
    return [shortened(joined(parts), width)] if parts else []
