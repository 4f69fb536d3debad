"""One field of a rollout, and the pieces of SQL that fields are made of."""

from dataclasses import dataclass
from typing import Any, Literal

from vftui.core.calls import PICO
from vftui.core.text import to_json_text
from vftui.store.reader import PICO_COST
from vftui.store.schema import literal

# These say what `Spend` does: a total is unknown if a metered call has no price, or no call was metered.
IS_KNOWN, _COST = "(count(input_tokens) OR NOT count(*))", f"coalesce(sum({PICO_COST}), 0) / {PICO}.0"
KNOWN_COST = f"iif({IS_KNOWN} AND count(cost_usd) = count(input_tokens), {_COST}, NULL)"
TOKENS = (
    "sum(input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0) + output_tokens)"
)


@dataclass(frozen=True, slots=True)
class Field:
    """A named value of a rollout, as SQL on its row `r`."""

    name: str
    kind: Literal["number", "text", "flag", "data"]
    """`data` is any JSON value, such as a task's field."""
    sql: str
    as_json: str = ""
    """SQL for a JSON list that starts with the value, where `sql` alone would lose its type or its last digits."""
    words: tuple[str, ...] = ()
    """SQL for each text that a filter looks in, where that is not the value alone."""
    as_number: str = ""
    """For a label or a scan's answer: SQL in which a pass or a yes is 1, and a fail or a no is 0."""

    @property
    def number_sql(self) -> str:
        """The value as a number, or NULL if it is none."""
        if self.as_number or self.kind in ("number", "flag"):
            return self.as_number or self.sql
        # A CSV file gives its numbers as text. SQLite reads any other text as 0.
        return f"(SELECT CAST(v AS REAL) FROM (SELECT {self.sql} AS v) WHERE v = CAST(v AS REAL))"

    @property
    def json_sql(self) -> str:
        return self.as_json or f"json_array({self.sql})"

    def value_of(self, listed: list[Any]) -> Any:
        """The value in what `json_sql` gave."""
        return bool(listed[0]) if self.kind == "flag" else listed[0]


def located(column: str, keys: list[str]) -> str:
    """The arguments of `json_extract` for these keys in a column. A key that JSON escapes needs `json_pick`."""
    if all(key and to_json_text(key) == f'"{key}"' for key in keys):
        return f"{column}, " + literal("$" + "".join(f'."{key}"' for key in keys))
    return f"json_pick({column}, {literal(to_json_text(keys))}), '$[0]'"


def listed_json(places: list[str]) -> str:
    """SQL for a JSON list that starts with the value at the first of these places that has one."""
    # Given two paths, json_extract lists the values just as they were written.
    return first_of([f"nullif(json_extract({each}, '$[1]'), '[null,null]')" for each in places])


def first_of(values: list[str]) -> str:
    return f"coalesce({', '.join(values)}, NULL)"
