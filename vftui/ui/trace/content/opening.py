"""Chooses the message that a trace opens at, from the filter that led to it."""

from typing import NamedTuple

from vftui.store.filtering.filters import Filter
from vftui.ui.trace.content.annotations import cited_by
from vftui.ui.trace.content.messages import last_reply
from vftui.ui.trace.content.sections import TraceView


class Opening(NamedTuple):
    key: str
    """The key of a section of the Messages tab."""
    at_end: bool = False
    keeps_focus: bool = False
    """Whether the focus stays where it is. Otherwise a narrow pane goes from the outline to the text."""


def opening_for(view: TraceView, wanted: Filter) -> Opening | None:
    """Return the message that a named scan cites or, for `cause` and `given`, the place that shows the failure."""
    # Either side of a comparison may be a field, as in `label!=cheated`.
    words = [word for term in wanted.terms if term.name for word in (term.name, term.value)]
    names = [word.lower().removeprefix("rollout.").removeprefix("scans.") for word in words]
    cited = {each.name.lower(): cited_by(each) for each in view.annotations if each.kind == "scan"}
    if key := next(filter(None, map(cited.get, names)), None):
        return Opening(key)
    if not (view.attempt.row.done and {"cause", "given"}.intersection(names[::2])):
        return None
    reply = None if view.attempt.row.error else last_reply(view)
    return Opening(reply, at_end=True) if reply else Opening("outcome")
