"""The fields of a rollout, by which it is filtered, sorted, grouped and exported. Each is SQL on its row, `r`."""

import time
from collections import defaultdict
from functools import cached_property
from typing import Any, Literal

from vftui.core.calls import TOKEN_BUCKETS
from vftui.core.errors import InputError, did_you_mean
from vftui.core.formatting import some_of
from vftui.core.interventions import APPROVAL_NOTE
from vftui.core.text import from_json, one_line, to_json_text
from vftui.core.timing import TIMED_PHASES
from vftui.core.traces.rewards import TOTAL
from vftui.core.traces.trace import SAME_WITHIN
from vftui.store import annotations
from vftui.store.annotations import FAIL, PASS
from vftui.store.episodes.scores import COUNTS, MAIN_FIRST, OF_ATTEMPT
from vftui.store.filtering.causes import BLOCKED, cause_sql
from vftui.store.filtering.field import IS_KNOWN, KNOWN_COST, TOKENS, Field, first_of, listed_json, located
from vftui.store.filtering.role_fields import role_fields, role_score
from vftui.store.filtering.verdicts import of_several_roles_sql, verdict_sql
from vftui.store.interventions import STEERS
from vftui.store.reader import RunReader
from vftui.store.rows import RunInfo
from vftui.store.schema import DONE_PHASES_SQL, literal

MEASURES = ("reward", "time", "cost", "tokens", "turns", "branches")
STATES = ("failed", "truncated", "resampled", "blocked", "diverged", "active", "labelled", "steered", "held")
ROLLOUT_NAME = "iif(r.eval_id > 1, 'e' || r.eval_id || '-', '') || {ref} || '-' || r.number"
STEERING = f"annotations a WHERE a.rollout_id = r.id AND a.attempt = r.attempt AND {STEERS}"
"""SQL to follow FROM: the interventions `a` that make the rollout `r` steered."""
# SQLite asks the first question once, so a run with no annotations looks nothing up for its rollouts.
STEERED = f"iif((SELECT max(id) FROM annotations), EXISTS (SELECT 1 FROM {STEERING}), 0)"

# A task may have a field with the name of a rollout's. These names are the rollout's all the same, in each use.
_OUTCOME = {"phase", "stop_condition", "error.type", "error.phase", "truncated"}
_RESERVED = {
    "filter": {"phase", "stop", "error", "in", "task", "name", *MEASURES},
    "group": {*_OUTCOME, "num_turns", "rollout", "attempt"},
}
# These give way to a score of the same name as well.
_COMMON_WORDS = ("cause", "label", "note", "labelled", "steered", "held")
_ALIASES = {"stop": "stop_condition", "num_turns": "turns", "num_branches": "branches"}
_UNDER_WAY = f"(r.phase != 'pending' AND r.phase NOT IN {DONE_PHASES_SQL})"
_MOST_LISTED = 60


class Fields:
    """The fields of one run: those of every rollout, its scores and scans, and those of its tasks' data."""

    def __init__(self, reader: RunReader, run: RunInfo, now: float | None = None) -> None:
        self.reader, self.run = reader, run
        self.own = {field.name: field for field in _rollout_fields(run, run.clock(now or time.time()))}
        self.own |= {field.name: field for role in run.roles for field in role_fields(role)}
        self._kinds: dict[str, list[str]] = {}

    def find(self, name: str, use: Literal["filter", "group"]) -> list[Field]:
        """The fields that a name may mean. The end of a name will do, and so may fit several.

        A name that fits nothing as it is written may be in another letter case, if only one field then fits.
        """
        if found := self._find_as_written(name, use):
            return found
        respelt = self._in_other_cases(name)
        return self._find_as_written(respelt[0], use) if len(respelt) == 1 else []

    def _in_other_cases(self, name: str) -> list[str]:
        """The full names of the tasks' fields, the scores and the scans that a name fits, apart from letter case."""
        lowered = name.lower().replace("task.data.", "task.", 1)
        kind, _, rest = lowered.partition(".")
        names = [*self._paths, *(f"scans.{each}" for each in self.annotated)]
        if kind != "task":
            key = rest if kind in ("rewards", "metrics") else lowered
            names += self._score_names("instr(lower(r.{kind}), ?)", to_json_text(key) + ":")
        whole = [each for each in names if lowered in (each.lower(), each.lower().partition(".")[2])]
        return whole or [each for each in self._paths if each.lower().endswith(f".{lowered}")]

    def _find_as_written(self, name: str, use: Literal["filter", "group"]) -> list[Field]:
        short = name.removeprefix("rollout.")
        own = self.own.get(_ALIASES.get(short.lower(), short.lower()))
        if not own:  # An export's column for a scan is `scans.NAME`.
            own = self.annotated.get(short.removeprefix("scans.")) or self.annotated.get(short.lower())
        if own and (short != name or (name.lower() if use == "filter" else name) in _RESERVED[use]):
            return [own]
        kind, _, rest = name.partition(".")
        if kind in ("rewards", "metrics") and self._has_score(kind, rest):
            return [_score(name, rest, kind)]
        if of_role := self._of_role(name):
            return [of_role]
        spellings = (f"task.{name}", name, name.replace("task.data.", "task.", 1))
        if exact := [each for each in spellings if each in self._paths]:
            return [self._task_field(exact[0])]
        ending = name if kind != "task" or not rest else rest
        # `type` is far more often a dataset's column than short for `error.type`.
        if nested := [each for each in self._paths if each.endswith(f".{ending}")]:
            return [self._task_field(each) for each in nested]
        if own and own.name not in _COMMON_WORDS:
            return [own]
        scores = [_score(f"{kind}.{name}", name, kind) for kind in self._kinds_of(name)]
        ends_so = [field for field in self.own.values() if field.name.endswith(f".{name}")]
        return scores or ([own] if own else ends_so)

    def spelling(self, name: str) -> str:
        """How a filter names one of the rollout's own fields, where a task's field or a score may have its name."""
        return f"rollout.{name}" if self._has_task_field(name) or self._kinds_of(name) else name

    def as_score(self, name: str) -> str | None:
        """SQL for a measure, a score before its weight, a label or a scan's answer, as a number. None for any other."""
        kind, _, rest = name.partition(".")
        if name.lower() in MEASURES:
            return self.own[name.lower()].sql
        if (of_role := self._of_role(name)) and of_role.kind == "number":
            return of_role.sql
        is_qualified = kind in ("rewards", "metrics") and self._has_score(kind, rest)
        if kinds := [kind] if is_qualified else self._kinds_of(name):
            key = rest if is_qualified else name
            if kinds[0] == "metrics" or not self._has_weights:  # The rollout's own row is quicker to read.
                return _score(name, key, kinds[0]).sql
            score = f"avg(json_extract({located('s.scores', [key])}))"
            return f"(SELECT {score} FROM {OF_ATTEMPT} AND {_counts(self.run)})"
        if name == "label" and self.has_labels:  # Beside a score, it is not the tasks' field of that name.
            return self.own[name].as_number
        found = self.find(name, "filter")
        if found and found[0].name != name and found[0].name.startswith(("rewards.", "metrics.")):
            return self.as_score(found[0].name)  # It was named in another letter case.
        return next((field.as_number for field in found if field.as_number), None)

    def numbers(self, name: str) -> list[Field]:
        """The fields that `name<1` compares and a sort goes by: a measure, else a score, else any other field.

        A metric goes before a reward of its name, since a reward of weight 0 has its score among the metrics.
        """
        if name.lower() not in MEASURES and (kinds := self._kinds_of(name)):
            return [_score(name, name, *kinds)]
        return self.find(name, "filter")

    def to_group_by(self, name: str) -> Field:
        """The one field that a name means. Otherwise raises InputError, with the names that there are."""
        if len(found := self.find(name, "group")) == 1:
            return found[0]
        if found:
            raise InputError(
                f"'{name}' fits several fields. Name one of: {_listed([f.name for f in found])}."
            )
        of_tasks, of_rollouts = self.of_tasks, [*self.own | self.annotated, *self.scores]
        raise InputError(
            f"this run has no field '{name}'.{did_you_mean(name, [*of_tasks[:1000], *of_rollouts])}\n"
            f"  Its tasks have: {_listed(of_tasks)}\n  Its rollouts have: {_listed(of_rollouts)}"
        )

    def values(self, names: list[str], rollout_id: int) -> dict[str, Any]:
        """One rollout's value in each of its own fields that is named."""
        fields = [self.own[_ALIASES.get(name, name)] for name in names]
        [row] = self.reader.query(
            f"SELECT {', '.join(f.sql for f in fields)} FROM rollouts r WHERE id = ?", rollout_id
        )
        return {name: field.value_of([value]) for name, field, value in zip(names, fields, row, strict=True)}

    @property
    def of_tasks(self) -> list[str]:
        return [name.removeprefix("task.") for name in self._paths]

    @cached_property
    def has_labels(self) -> bool:
        return bool(annotations.names(self.reader, "label"))

    @cached_property
    def annotated(self) -> dict[str, Field]:
        """The label, and each scan's answer."""
        scans = {name: _annotated("scan", name) for name in annotations.names(self.reader, "scan")}
        return {"label": self.own["label"], **scans}

    @cached_property
    def scores(self) -> list[str]:
        """Every `rewards.NAME`, then every `metrics.NAME`."""
        return self._score_names("TRUE")

    def _score_names(self, test: str, *parameters: str) -> list[str]:
        """The scores of the rollouts that pass an SQL test, in which `{kind}` is the column of the scores."""
        query = f"""SELECT DISTINCT j.key FROM rollouts r, json_each(r.{{kind}}) j
                    WHERE r.counted AND {test} AND j.value IS NOT NULL AND j.key != '{TOTAL}' ORDER BY j.key"""
        return [
            f"{kind}.{name}"
            for kind in ("rewards", "metrics")
            for (name,) in self.reader.query(query.format(kind=kind), *parameters)
        ]

    @cached_property
    def _has_weights(self) -> bool:
        return bool(self.reader.query("SELECT 1 FROM traces WHERE weights IS NOT NULL LIMIT 1"))

    @cached_property
    def _paths(self) -> dict[str, list[list[str]]]:
        paths = defaultdict(list)
        for (path,) in self.reader.query("SELECT path FROM task_fields"):
            paths[".".join(["task", *from_json(path)])].append(from_json(path))
        return paths

    def _of_role(self, name: str) -> Field | None:
        """The field `roles.ROLE.PART`. The first word may be left out, unless the tasks have a field of that name."""
        role, _, part = name.removeprefix("roles.").partition(".")
        if role not in self.run.roles or (not name.startswith("roles.") and self._has_task_field(name)):
            return None
        return self.own.get(f"roles.{role}.{_ALIASES.get(part, part)}") or role_score(self.reader, role, part)

    def _has_task_field(self, name: str) -> bool:
        return any(each.endswith(f".{name}") for each in self._paths)

    def _task_field(self, name: str) -> Field:
        short = located("t.short", [name.removeprefix("task.")])
        places = [short, *(located("t.data", path) for path in self._paths[name])]
        return _data(name, places, "tasks t WHERE t.id = r.task_id")

    def _kinds_of(self, score: str) -> list[str]:
        if score not in self._kinds:  # To find that no rollout has it, every row is read.
            self._kinds[score] = [kind for kind in ("metrics", "rewards") if self._has_score(kind, score)]
        return self._kinds[score]

    def _has_score(self, kind: str, name: str) -> bool:
        is_named = f"instr(r.{kind}, {literal(to_json_text(name) + ':')})"
        query = f"SELECT 1 FROM rollouts r WHERE {is_named} AND {_score(name, name, kind).sql} IS NOT NULL LIMIT 1"
        return bool(self.reader.query(query))


def _rollout_fields(run: RunInfo, now: float) -> list[Field]:
    def of_task(column: str) -> str:
        return f"(SELECT {column} FROM tasks t WHERE t.id = r.task_id)"

    def of_eval(values: list[str]) -> str:
        cases = (f"WHEN {info.id} THEN {value}" for info, value in zip(run.evals, values, strict=True))
        return f"CASE r.eval_id {' '.join(cases)} END"

    def of_calls(value: str, role: str = "") -> str:
        whose = f"AND role = '{role}'" if role else ""
        return f"(SELECT {value} FROM calls WHERE rollout_id = r.id AND replay_of IS NULL {whose})"

    def of_notes(name: str) -> Field:
        return _data(
            name, [located("s.info", [name])], of_main if run.roles else f"{OF_ATTEMPT} AND s.trainable"
        )

    error = {part: f"json_extract(r.error, '$.{part}')" for part in ("type", "phase", "message")}
    error_words = (f"iif(r.error IS NULL, NULL, one_line({error['type']}))", error["message"])
    failed_in = f"iif(r.error IS NULL, NULL, coalesce({error['phase']}, 'none'))"
    in_phases = " + ".join(f"coalesce(r.{phase}_us, 0)" for phase in TIMED_PHASES)
    seconds = f"iif(r.phase IN {DONE_PHASES_SQL}, phase_seconds(r.timing), NULL)"
    unmetered = f"count({'end' if run.live else '*'}) - count(input_tokens)"
    threshold = of_eval([repr(each.config["pass_threshold"] - SAME_WITHIN) for each in run.evals])
    of_one_role = f"AND NOT {several}" if (several := of_several_roles_sql(run)) else ""
    failed = f"(r.phase = 'error' OR (r.reward < {threshold} {of_one_role}) IS 1)"
    of_main = f"{OF_ATTEMPT} AND {_counts(run)} ORDER BY {MAIN_FIRST} LIMIT 1"
    main = f"coalesce((SELECT s.trace FROM {of_main}), 0)" if run.roles else ""
    is_judged = any(each.config["taskset"].get("task", {}).get("judges") for each in run.evals)
    label = _annotated("label", "label")
    ref = of_task("ref")
    name = ROLLOUT_NAME.format(ref=ref)
    phase = "r.phase" if run.live else f"iif({_UNDER_WAY}, 'unfinished', r.phase)"
    return [
        Field("eval", "text", of_eval([literal(each.name) for each in run.evals])),
        Field("model", "text", of_eval([literal(each.model) for each in run.evals])),
        Field("taskset", "text", of_eval([literal(each.taskset) for each in run.evals])),
        Field("task", "text", ref, words=(ref, name)),
        Field("task.key", "text", of_task("key")),
        Field("task.source", "text", of_task("source")),
        Field("name", "text", of_task("title")),
        Field("rollout", "number", "r.number"),
        Field("attempt", "number", "r.attempt"),
        Field("phase", "text", "r.phase", words=(phase,)),
        Field("stop_condition", "text", "r.stop_condition"),
        Field("error", "text", error["type"], words=error_words),
        Field("in", "text", error["phase"], words=(failed_in,)),
        *(Field(f"error.{part}", "text", sql) for part, sql in error.items()),
        Field("reward", "number", "r.reward"),
        *map(of_notes, ("given", "expected")),
        Field("turns", "number", "r.turns"),
        Field("branches", "number", "r.branches"),
        Field("time", "number", f"iif(r.ended IS NULL, max(0, {now!r} - r.started), ({in_phases}) / 1e6)"),
        Field("seconds", "number", seconds),
        Field("tokens", "number", of_calls(TOKENS, "agent")),
        *(
            Field(bucket, "number", of_calls(f"iif({IS_KNOWN}, coalesce(sum({bucket}), 0), NULL)", "agent"))
            for bucket in TOKEN_BUCKETS
        ),
        Field("cost", "number", of_calls(f"iif(count(*), {KNOWN_COST}, NULL)")),
        Field("cost_usd", "number", of_calls(KNOWN_COST, "agent")),
        Field("judge_cost_usd", "number", of_calls(KNOWN_COST, "judge")),
        Field("unmetered_calls", "number", of_calls(unmetered)),
        Field("failed", "flag", failed),
        Field(
            "cause", "text", cause_sql(failed, verdict_sql(run, "FALSE", "TRUE", "FALSE"), main, is_judged)
        ),
        label,
        Field("labelled", "flag", f"({label.sql} IS NOT NULL)"),
        Field(
            "note",
            "text",
            f"(SELECT group_concat(a.text, char(10)) FROM {annotations.holding('note', 'note')})",
        ),
        Field("active", "flag", f"({run.live:d} AND {_UNDER_WAY})"),
        Field("held", "flag", f"({run.live:d} AND {_UNDER_WAY} AND instr(r.note, '{APPROVAL_NOTE}') IS 1)"),
        Field("steered", "flag", STEERED),
        Field("blocked", "flag", BLOCKED),
        *(Field(flag, "flag", f"r.{flag}") for flag in ("truncated", "resampled", "diverged")),
    ]


def _counts(run: RunInfo) -> str:
    """SQL for whether the trace `s` has a part in its rollout's reward."""
    return f"s.agent = {literal(run.role)}" if run.role else COUNTS if run.roles else "s.trainable"


def _annotated(kind: annotations.Kind, name: str) -> Field:
    def latest(value: str) -> str:
        return f"(SELECT {value} FROM {annotations.holding(kind, name)} ORDER BY a.id DESC LIMIT 1)"

    value = "json_extract(a.value, '$')"
    words = f"WHEN lower({value}) IN ('{PASS}', 'yes') THEN 1 WHEN lower({value}) IN ('{FAIL}', 'no') THEN 0"
    # A scan's choices may be numbers, which are stored as text.
    as_number = latest(f"CASE {words} WHEN {value} = CAST({value} AS REAL) THEN CAST({value} AS REAL) END")
    return Field(name, "data", latest(value), latest("'[' || a.value || ',null]'"), as_number=as_number)


def _score(name: str, key: str, *kinds: str) -> Field:
    places = [located(f"r.{kind}", [key]) for kind in kinds]
    return Field(name, "number", first_of([f"json_extract({each})" for each in places]), listed_json(places))


def _data(name: str, places: list[str], rows: str) -> Field:
    """A field in the first of these places that has it."""
    value = first_of([f"json_extract({each})" for each in places])
    return Field(name, "data", f"(SELECT {value} FROM {rows})", f"(SELECT {listed_json(places)} FROM {rows})")


def _listed(names: list[str]) -> str:
    return some_of([one_line(name, 80) for name in names], _MOST_LISTED)
