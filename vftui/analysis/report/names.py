"""How a report names a model with its variant: by the same number, colour and words all through the page."""

from dataclasses import dataclass, replace

from vftui.analysis.ranking.table import Ranking
from vftui.analysis.report.markup import Html, join, tag
from vftui.core.text import one_line

_COLOURS = 6
_LONGEST_MODEL_KEPT = 28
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
    """Return the report's name for each row, by the row's own name and in the ranking's order."""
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
    """Return the report's name for each eval of one run, by its id and in the ranking's order."""
    names, found = row_names(ranking), {}
    for row in ranking.rows:
        for taskset, entry in row.entries.items():
            parts = names[row.name].detail, one_line(taskset, 60) * with_taskset
            found[entry.info.id] = replace(names[row.name], detail=" · ".join(filter(None, parts)))
    return found


def with_short_names(ranking: Ranking) -> Ranking:
    """The same ranking with names that fit a table. The settings still give them in full."""
    models = _short_models([row.model for row in ranking.rows])
    variants = _short_variants([row.variant for row in ranking.rows])
    named = zip(ranking.rows, models, variants, strict=True)
    return replace(
        ranking, rows=[replace(row, model=model, variant=variant) for row, model, variant in named]
    )


def _short_models(models: list[str]) -> list[str]:
    """Drop the provider and owner from long names, unless those tell two models apart."""
    short = [each.rpartition("/")[2] or each if each[_LONGEST_MODEL_KEPT:] else each for each in models]
    return short if len(set(short)) == len(set(models)) else models


def _short_variants(variants: list[str]) -> list[str]:
    """Drop a long key that all begin with, such as `system_prompt_file=`, if the values are words."""
    key, sign, _ = variants[0].partition("=")
    values = [each.removeprefix(f"{key}=") for each in variants]
    are_words = all(
        value[:1].isalpha() and "=" not in value and value.lower() not in ("true", "false", "none")
        for value in values
    )
    is_shared = all(each.startswith(key + sign) for each in variants)
    return values if key[_LONGEST_KEY_KEPT:] and is_shared and are_words else variants
