"""How a report names a model with its variant: by the same number, colour and words all through the page."""

from dataclasses import dataclass, replace

from vftui.analysis.ranking import Ranking
from vftui.analysis.report.markup import Html, join, tag
from vftui.core.text import one_line

_COLOURS = 6
_LONGEST_KEY_KEPT = len("temperature")


@dataclass(frozen=True, slots=True)
class Name:
    number: int | None
    """Its place in the ranking, if that has several rows."""
    colour: str
    """A class of the stylesheet. The variants of a model share one."""
    model: str
    detail: str

    @property
    def text(self) -> str:
        return " · ".join(filter(None, (self.model, self.detail)))

    @property
    def html(self) -> Html:
        badge = tag(f"span.badge.{self.colour}", str(self.number)) if self.number else None
        return tag(
            "span.name", badge, tag("span", self.model, self.detail and join(" ", tag("small", self.detail)))
        )


def row_names(ranking: Ranking) -> dict[str, Name]:
    """By the row's own name, in the ranking's order."""
    models = {model: at for at, model in enumerate(dict.fromkeys(row.model for row in ranking.rows))}
    return {
        row.name: Name(
            number if ranking.rows[1:] else None,
            f"c{models[row.model] % _COLOURS}",
            one_line(row.model, 80),
            one_line(row.variant, 80),
        )
        for number, row in enumerate(ranking.rows, 1)
    }


def eval_names(ranking: Ranking, with_taskset: bool) -> dict[int, Name]:
    """By the eval's id, for a ranking of one run, in its order."""
    names, found = row_names(ranking), {}
    for row in ranking.rows:
        for taskset, entry in row.entries.items():
            parts = names[row.name].detail, one_line(taskset, 60) * with_taskset
            found[entry.info.id] = replace(names[row.name], detail=" · ".join(filter(None, parts)))
    return found


def with_short_variants(ranking: Ranking) -> Ranking:
    """Drop a long key that every variant begins with, such as `system_prompt_file=`, if the values are words."""
    key = ranking.rows[0].variant.partition("=")[0]
    values = [row.variant.removeprefix(f"{key}=") for row in ranking.rows]
    are_words = all(
        value[:1].isalpha() and value.lower() not in ("true", "false", "none") for value in values
    )
    if len(key) <= _LONGEST_KEY_KEPT or not are_words or any("=" in value for value in values):
        return ranking
    return replace(
        ranking, rows=[replace(row, variant=value) for row, value in zip(ranking.rows, values, strict=True)]
    )
