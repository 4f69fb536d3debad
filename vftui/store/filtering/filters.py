"""The filter language of the app and of `--where`: `phase:error reward<1 !stop:max_turns "some words"`."""

import math
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vftui.core.errors import InputError, did_you_mean
from vftui.core.timing import Phase
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store import annotations
from vftui.store.annotations import FAIL, PASS
from vftui.store.filtering.causes import CAUSES
from vftui.store.filtering.field import Field
from vftui.store.filtering.fields import MEASURES, STATES, Fields
from vftui.store.filtering.verdicts import FAILED, PASSED, SCORED, verdict_sql
from vftui.store.reader import RunReader
from vftui.store.schema import SEARCHABLE_TEXT, literal

MOST_TERMS = 100
_TERM = re.compile(r'(!?)(?:([^\s:<>=!"]+)(<=|>=|!=|[:<>=]))?(?:"((?:[^"]|"")*)"?|(\S*))')
_SIGN = re.compile(r"[<>=:]")
_WORDS = ("is", "phase", "stop", "error", "in", "task", "name")
_OF_THE_TASK = ("task", "name", "eval", "model", "taskset", "rollout")
_PHASES = (*Phase, "unfinished")
_VERDICTS = (PASSED, FAILED, SCORED)
_TRUTHS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so the index cannot find one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


class Term(NamedTuple):
    negated: bool
    name: str
    """Empty for words alone, as is `sign`."""
    sign: str
    value: str


@dataclass(frozen=True, slots=True)
class Filter:
    """A parsed filter. Every term must hold."""

    text: str = ""
    terms: tuple[Term, ...] = ()
    is_being_typed: bool = False
    problem: str = ""
    """Why a text that is being typed is no filter. Applying the filter raises this."""

    def __bool__(self) -> bool:
        return bool(self.terms or self.problem)


@dataclass(frozen=True, slots=True)
class Sort:
    by: str
    """A measure, or the name of a reward or metric."""
    descending: bool


def parse(text: str, is_being_typed: bool = False) -> Filter:
    """Parse a filter, or raise InputError. An unfinished term, such as `reward<`, passes only while it is typed."""
    terms = []
    for negation, name, sign, quoted, bare in _TERM.findall(text):
        value, known = quoted.replace('""', '"') or bare, name.lower()
        value = "labelled" if known == "is" and value.lower() in ("labele", "labeled") else value
        is_unfinished = not value.strip() or (known in MEASURES and value in ("-", ".", "-."))
        is_fragment = (is_unfinished and (name or negation)) or (not name and _SIGN.match(bare))
        if is_fragment and not is_being_typed:
            typed = f"{negation}{name}{sign}{value}"
            raise InputError(f"'{typed}' is only part of a term. Write no space inside a term.")
        if is_unfinished:
            continue
        if known == "phase" and "held".startswith(value.lower()):  # Its row reads so, but it is running.
            name = known = "is"
        if known in _WORDS and sign not in (":", "=", "!="):
            raise InputError(f"{known} takes a word, as in {'is:failed' if known == 'is' else known + ':…'}")
        if known == "is" and not any(state.startswith(value.lower()) for state in STATES):
            raise InputError(f"is: takes {', '.join(STATES)}")
        if known == "phase" and not any(each.startswith(value.lower()) for each in _PHASES):
            value = next((each for each in _VERDICTS if each.startswith(value.lower())), "")
            if not value:
                raise InputError(f"phase is one of {', '.join((*_PHASES, *_VERDICTS))}")
        if known in MEASURES and number_in(value) is None and not (sign != ":" and value[0].isalpha()):
            raise InputError(f"{name} takes a number, as in {name}<1")
        terms.append(Term(bool(negation), name, sign, value))
    if len(terms) > MOST_TERMS:
        raise InputError(f"a filter has at most {MOST_TERMS} terms.")
    return Filter(text.strip(), tuple(terms), is_being_typed)


def as_typed(text: str) -> Filter:
    """The filter for the text of an input. A wrong term is raised where the filter is applied, like a wrong field."""
    try:
        return parse(text, is_being_typed=True) or Filter()
    except InputError as error:
        return Filter(text.strip(), problem=str(error))


def exact_term(name: str, value: str) -> str:
    """The term that asks for exactly this value."""
    needs_quotes = not value or re.search(r'[\s"]', value)
    return f"{name}=" + ('"' + value.replace('"', '""') + '"' if needs_quotes else value)


def condition(fields: Fields, wanted: Filter) -> str:
    """The filter as SQL on the rollout `r`. Raises InputError for its problem, or a field that the run lacks."""
    if wanted.problem:
        raise InputError(wanted.problem)
    tests = [
        f"({_test(fields, term, wanted.is_being_typed)}) IS {'NOT ' * term.negated}TRUE"
        for term in wanted.terms
    ]
    return " AND ".join(tests) or "TRUE"


def select(fields: Fields, wanted: Filter | None) -> bytes | None:
    """A byte for each rollout's id, which is 1 if the filter keeps it. None if there is no filter."""
    if not wanted:
        return None
    return as_chosen(fields.reader.column(f"SELECT r.id FROM rollouts r WHERE {condition(fields, wanted)}"))


def goes_by_results(fields: Fields, wanted: Filter) -> bool:
    """Whether a term asks how a rollout went, and not only which task and eval it is of."""
    found = (fields.find(term.name, "filter") if term.name else [] for term in wanted.terms)
    return not all(
        own and all(field.name.partition(".")[0] in _OF_THE_TASK for field in own) for own in found
    )


def as_chosen(ids: Sequence[int]) -> bytes:
    """Some rollouts' ids in the form that `select` gives."""
    chosen = bytearray(max(ids, default=0) + 1)
    for rollout_id in ids:
        chosen[rollout_id] = 1
    return bytes(chosen)


def ordered_ids(fields: Fields, wanted: Filter, sort: Sort | None, first: int | None = None) -> "array[int]":
    """The ids of the rollouts that the filter keeps, in the table's order. `first` looks at only so many tasks.

    Unsorted, they go by each task's first boot, and then by their own. In a sort, a missing value comes last.
    """
    kept, ranks = condition(fields, wanted), sort and fields.numbers(sort.by)
    if sort and ranks:
        order = f"{ranks[0].sql} {'DESC' if sort.descending else 'ASC'} NULLS LAST, r.task_id, r.id"
        return fields.reader.column(f"SELECT r.id FROM rollouts r WHERE {kept} ORDER BY {order}")
    query = f"""
        SELECT r.id FROM (SELECT task_id, min(started) AS booted FROM rollouts GROUP BY task_id LIMIT ?) first
        CROSS JOIN rollouts r ON r.task_id = first.task_id WHERE {kept}
        ORDER BY coalesce(booted, 9e999), r.task_id, r.eval_id, coalesce(r.started, 9e999), r.number"""
    return fields.reader.column(query, first or -1)


def count_begun(reader: RunReader) -> int:
    """How many rows of the plain order there are up to the last rollout that has booted."""
    # Beside max(), SQLite takes a bare column from the row that has the maximum.
    [(count, _)] = reader.query("""
        SELECT sum(rollouts) - waiting, max(first) FROM (
            SELECT count(*) AS rollouts, count(*) - count(started) AS waiting, min(started) AS first
            FROM rollouts GROUP BY task_id HAVING first IS NOT NULL)""")
    return int(count or 0)


def _test(fields: Fields, term: Term, is_being_typed: bool) -> str:
    _, name, sign, value = term
    if name.lower() == "is":
        state = next(state for state in STATES if state.startswith(value.lower()))
        return f"{'NOT ' * (sign == '!=')}{fields.own[state].sql}"
    if name.lower() == "phase" and value.lower() in _VERDICTS:
        reads_so = verdict_sql(fields.run, *(str(each == value.lower()) for each in _VERDICTS))
        return f"{'NOT ' * (sign == '!=')}(r.phase = 'success' AND {reads_so})"
    parts = value.partition(":")
    if not name and parts[2] and parts[0].lower() in map(str.lower, fields.of_tasks):
        name, sign, value = f"task.{parts[0]}", ":", parts[2]  # In quotes, a field's name may have a space.
    if name == "label" and value.lower() in (PASS, FAIL) and fields.has_labels:
        name = "rollout.label"  # Many datasets have a column of this name, for other values.
    is_number = number_in(value) is not None
    may_name_another = sign not in ("", ":") and not is_number and name.lower() not in _WORDS
    if may_name_another and (test := _compares_two(fields, name, sign, value)):
        return test
    compares = is_number and (
        name.lower() in MEASURES or (sign not in ("", ":") and name.lower() not in _WORDS)
    )
    found = fields.numbers(name) if compares else fields.find(name, "filter") if name else []
    if found and not is_number and sign != ":" and (sign[0] in "<>" or found[0].kind == "number"):
        raise InputError(f"{name}{sign} takes a number, as in {name}{sign}1, or the name of a score")
    if found == [fields.own["cause"]] and sign != ":" and not any(value.lower() in cause for cause in CAUSES):
        raise InputError(f"cause is one of {', '.join(CAUSES)}")
    if name and sign != ":" and not found and (compares or not is_being_typed):
        raise _unknown(fields, name)  # As words to look for, a slip would go unseen.
    holds = (" AND " if sign == "!=" else " OR ").join(_holds(field, sign, value) for field in found)
    if not found or (sign == ":" and found[0].name.startswith("task.") and found[0].kind == "data"):
        return f"{holds or 'FALSE'} OR {_mentions(fields, term.name + term.sign + term.value)}"
    return holds


def _unknown(fields: Fields, name: str) -> InputError:
    scores = (each.partition(".")[2] for each in fields.scores)
    known = [*fields.own | fields.annotated, *scores, *fields.of_tasks[:1000]]
    return InputError(f"No rollout has a score or a field '{name}'.{did_you_mean(name, known)}")


def _compares_two(fields: Fields, name: str, sign: str, other: str) -> str | None:
    """The test of one score against another, or of the two answers. None if the names are not of those."""
    if {name, other} == {"given", "expected"} and sign in ("=", "!=") and fields.spelling(name) == name:
        return f"unicode_lower({fields.own[name].sql}) {sign} unicode_lower({fields.own[other].sql})"
    if (ours := fields.as_score(name)) is None:
        return None
    own = fields.annotated.get(name.removeprefix("rollout.").removeprefix("scans."))
    # A scan's kind of failure may well be called `time`, and a score `pass`.
    if own and (
        other.lower() in (*_TRUTHS, PASS, FAIL) or annotations.has_value(fields.reader, own.name, other)
    ):
        return None
    theirs = fields.as_score(other)
    return theirs and _compares(f"({ours} - {theirs})", sign, 0)


def _compares(value: str, sign: str, limit: float) -> str:
    low, high = (repr(end).replace("inf", "9e999") for end in (limit - SAME_WITHIN, limit + SAME_WITHIN))
    tests = {"<": f"< {low}", "<=": f"<= {high}", ">": f"> {high}", ">=": f">= {low}"}
    return f"{value} " + tests.get(sign, f"{'NOT ' * (sign == '!=')}BETWEEN {low} AND {high}")


def _holds(field: Field, sign: str, value: str) -> str:
    limit, lowered = number_in(value), value.lower()
    if field.kind == "number" or sign[0] in "<>":
        return "FALSE" if limit is None else _compares(field.number_sql, sign, limit)
    if sign == "!=":
        return f"({_holds(field, '=', value)}) IS NOT TRUE"
    if field.kind == "flag":
        if lowered not in ("true", "false", "1", "0") and sign != ":":
            raise InputError(f"{field.name} is true or false")
        return f"{literal(lowered)} IN (iif({field.sql}, 'true', 'false'), {field.sql} || '')"
    # A scan's yes is stored as true, unless it is one of its choices.
    if field.as_number and lowered in _TRUTHS:
        return f"lower({field.json_sql}) IN ('[{_TRUTHS[lowered]},null]', '[\"{lowered}\",null]')"
    if field.kind == "data" and lowered in ("true", "false"):  # SQLite would give 1 or 0.
        return f"""lower({field.json_sql}) IN ('[{lowered},null]', '["{lowered}",null]')"""
    # Task 1 is not task 17, and phase:s is on its way to setup, scoring or success.
    is_whole = sign != ":" or field.kind == "data" or field.name == "task"
    test = "{} = {}" if is_whole else "instr({}, {}) = 1" if field.name == "phase" else "instr({}, {}) > 0"
    tests = [test.format(_lower(word, value), literal(lowered)) for word in field.words or [field.sql]]
    if field.kind == "data" and sign == "=" and limit is not None:
        tests.append(_compares(field.number_sql, sign, limit))
    return " OR ".join(tests)


def _mentions(fields: Fields, words: str) -> str:
    """Whether a rollout's row or a message of its current attempt holds the words. The last may be cut short."""
    words = words.replace("\0", " ")
    phrase, lowered = literal('"' + words.replace('"', '""') + '"*'), literal(words.lower())
    indexed = "0" if _UNSPACED.search(words) else "(SELECT indexed FROM run)"
    shown = ("r.note", *fields.own["error"].words)
    name = f"{fields.own['task'].words[1]} = {literal(words)} OR" if re.search(r"\d-\d", words) else ""
    # Messages are looked for first: where none holds the words, no rollout's nodes need be read.
    messages = f"""SELECT hash FROM messages WHERE id IN (SELECT rowid FROM search WHERE search MATCH {phrase})
                   UNION ALL SELECT hash FROM messages
                   WHERE id > {indexed} AND instr({_lower(SEARCHABLE_TEXT, words)}, {lowered})"""
    titled = f"r.task_id IN (SELECT id FROM tasks WHERE instr({_lower('title', words)}, {lowered}))"
    return f"""{name} {titled} OR {" OR ".join(f"instr({_lower(text, words)}, {lowered})" for text in shown)} OR (
        EXISTS ({messages}) AND EXISTS (
            SELECT 1 FROM nodes WHERE rollout_id = r.id AND attempt = r.attempt AND message IN ({messages})))"""


def _lower(sql: str, wanted: str) -> str:
    """SQL for a text in lower case. SQLite's own `lower` is much the faster, but knows only ASCII."""
    ascii_will_do = wanted.isascii() or wanted.lower() == wanted.upper()
    return f"lower({sql})" if ascii_will_do else f"unicode_lower({sql})"


def number_in(text: str) -> float | None:
    try:
        number = float(text.removeprefix("$"))
    except ValueError:
        return None
    return None if math.isnan(number) else number
