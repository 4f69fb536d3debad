"""The settings of a report: those that all evals share, once, and the others under what decides them."""

from collections.abc import Callable, Iterator, Sequence

from vftui.analysis.report.markup import Html, Section, cut, join, left_out, pairs, section, tag, within
from vftui.core.secrets import shareable
from vftui.core.text import Json, flatten, one_line, to_json_text
from vftui.store.rows import RunInfo

_MOST_BYTES, _LIST_BYTES, _VALUE_CHARS = 200_000, 40_000, 1_000
# A folder on the writer's machine, the page's title, and vftui's own note of who chose `match`.
_NOT_SHOWN = ("output_dir", "name", "taskset.default_match")
_ALWAYS_SHOWN = ("model", "taskset.id", "harness.id", "num_rollouts")
_AXES: dict[str, Callable[[RunInfo], str]] = {
    "model": lambda run: run.evals[0].model_name,
    "taskset": lambda run: run.taskset,
    "variant": lambda run: run.evals[0].variant,
}


def settings_section(evals: Sequence[RunInfo]) -> Section | None:
    """Build the section of settings. Each of `evals` is a run as a reader of one eval sees it."""
    tables = [flatten(each.config, opens_lists=True) for each in evals]
    chosen = {key for each in evals for key in flatten(each.settings, opens_lists=True)} | {*_ALWAYS_SHOWN}
    keys = dict.fromkeys(key for own in tables for key in own if key not in _NOT_SHOWN)
    differing = [key for key in keys if key in chosen and not _decides([""] * len(evals), tables, key)]
    shared = [key for key in keys if key in chosen and key not in differing]
    several_runs = len({each.path for each in evals}) > 1
    axes = {axis: [label(each) for each in evals] for axis, label in _AXES.items()}
    axes["eval"] = [f"{each.id}: " * several_runs + each.evals[0].name for each in evals]
    cards = [("", _card("Every eval" if evals[1:] else "", shared, tables[0], evals[0]))] if shared else []
    for axis, labels in axes.items():
        own = [key for key in differing if axis == "eval" or _decides(labels, tables, key)]
        differing = [key for key in differing if key not in own]
        cards += [(axis, card) for card in _cards(labels, own, tables, evals)]
    kept = within(_MOST_BYTES, (card for _, card in cards))
    by_axis: dict[str, list[Html]] = {}
    for (axis, _), card in zip(cards, kept, strict=False):
        by_axis.setdefault(axis, []).append(card)
    imported = ", or in an imported run is unknown" * any(each.imported_from for each in evals)
    return section(
        "settings",
        "Settings",
        tag("p.note", f"A setting that is not listed has its default{imported}."),
        (join(axis and tag("h3", f"By {axis}"), tag("div.cards", own)) for axis, own in by_axis.items()),
        left_out(len(kept), len(cards), "lists of settings"),
    )


def _decides(labels: list[str], tables: list[Json], key: str) -> bool:
    """Whether evals with the same label have the same value."""
    values = {(label, to_json_text(own.get(key))) for label, own in zip(labels, tables, strict=True)}
    return len(values) == len(set(labels))


def _cards(
    labels: list[str], keys: list[str], tables: list[Json], evals: Sequence[RunInfo]
) -> Iterator[Html]:
    for label in dict.fromkeys(labels) if keys else ():
        at = labels.index(label)
        yield _card(label, keys, tables[at], evals[at])


def _card(title: str, keys: list[str], values: Json, run: RunInfo) -> Html:
    listed = (
        (one_line(key), _value(key, values[key], run.cwd)) for key in keys if values.get(key) is not None
    )
    body = pairs(listed, _LIST_BYTES, "settings") or tag("p.note", "The defaults.")
    return tag("div.card", title and tag("h4", one_line(title)), body)


def _value(key: str, value: object, cwd: str) -> Html:
    shown = shareable(key, value)
    text = shown if isinstance(shown, str) and shown else to_json_text(shown)
    return cut(text.removeprefix(f"{cwd}/"), _VALUE_CHARS)
