"""For `scan --failures`: has the model propose kinds of failure, which become the choices of a question."""

from collections import defaultdict
from contextlib import suppress
from itertools import chain, zip_longest

from vftui.core.text import Json, one_line
from vftui.engine.scans.answers import choice_name, objects_in
from vftui.engine.scans.question import QUOTING, Question, object_of, text_of
from vftui.engine.scans.scanner import NoAnswer, Scanner, TooLong, read_reply
from vftui.engine.scans.transcript import Transcript
from vftui.store.filtering.fields import Fields
from vftui.store.queries import selection
from vftui.store.reader import RunReader
from vftui.store.scans import scan_calls
from vftui.store.scans.scan_calls import Subject

FAILURES = Question(
    "This attempt failed. Which kind of failure describes it best?", "choice", shows_score=True
)
"""The question, while it has no choices yet."""
OTHER = "other"

_PROPOSAL = "proposal"
_EXAMPLES = 24
_EXAMPLE_CHARS = 1600
_KINDS, _MOST_KINDS = 6, 10
"""How many are asked for, and how many are taken from a model that gives more."""
_OPENING = f"Here are excerpts from failed attempts of an AI agent at some tasks. {QUOTING}"
_REQUEST = """\
Propose at most {most} kinds of failure that between them explain why these attempts failed. A kind is a general \
mistake that several attempts may share, and overlaps with no other. Name it for what the agent did wrong.

Reply with one JSON object that has the key "kinds": a list of objects, each with a "name" of one to three words and \
a "description" of one sentence."""


def stored_kinds(reader: RunReader, scan: str) -> dict[str, str] | None:
    """The kinds of failure that the scan has already proposed, if any. They stand for any later failures too."""
    for call in scan_calls.stored_calls(reader, scan, _PROPOSAL):
        with suppress(ValueError, NoAnswer):
            return read_reply(call.reply or "", call.finish_reason, _read_kinds)
    return None


async def propose_kinds(scanner: Scanner, scan: str, fields: Fields, chosen: bytes | None) -> dict[str, str]:
    """Show the model a spread of the chosen failures, or fewer if they do not fit. Raises NoAnswer."""
    reader, ids = fields.reader, _spread(fields, chosen)
    excerpts = [Transcript(reader.attempt(each), shows_score=True).excerpt(_EXAMPLE_CHARS) for each in ids]
    with scanner.calling(Subject(scan, ids[0], _PROPOSAL), []) as caller:
        while True:
            shown = (f"Failed attempt {number}.\n{text}" for number, text in enumerate(excerpts, 1))
            most = max(2, min(_KINDS, len(excerpts)))
            prompt = "\n\n".join([_OPENING, *shown, _REQUEST.format(most=most)])
            schema = _schema(most if scanner.reason_chars else None)
            try:
                return await scanner.ask(caller, f"{len(excerpts)} examples", prompt, schema, _read_kinds)
            except TooLong:
                if not (excerpts := excerpts[: len(excerpts) // 2]):
                    raise


def _spread(fields: Fields, chosen: bytes | None) -> list[int]:
    """The ids of some failures to show as examples, taken in turn from each eval's wrong answers and errors."""
    groups = defaultdict(list)
    for each in selection.spread_of_rollouts(fields, chosen, _EXAMPLES)[1]:
        groups[each.eval_id, each.outcome].append(each.id)
    in_turn = chain.from_iterable(zip_longest(*groups.values()))
    return [each for each in in_turn if each is not None][:_EXAMPLES]


def _schema(most: int | None) -> Json:
    """The JSON schema of a proposal. With `most`, the number of kinds and their lengths are limited."""
    kind = object_of(name=text_of(most and 30), description=text_of(most and 160))
    return object_of(
        kinds={"type": "array", "items": kind, **({"minItems": 1, "maxItems": most} if most else {})}
    )


def _read_kinds(reply: str) -> dict[str, str]:
    """Each kind's description, by a name that a filter can spell."""
    proposals = objects_in(reply, "kinds")
    listed = proposals[-1]["kinds"] if proposals else objects_in(reply, "name")
    kinds: dict[str, str] = {}
    for each in listed if isinstance(listed, list) else ():
        name = each.get("name") if isinstance(each, dict) else None
        if isinstance(name, str) and (word := choice_name(name)):
            kinds.setdefault(word, one_line(str(each.get("description") or ""), 300))
    kinds.pop(OTHER, None)
    if not kinds:
        raise ValueError("it proposes no kind of failure with a name")
    return dict(list(kinds.items())[:_MOST_KINDS]) | {OTHER: "None of the other kinds fits."}
