"""Builds HTML in which every plain string is text. Only what `tag` and `join` return is markup."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from vftui.core.secrets import redact
from vftui.core.text import clean

_VOID = ("meta", "link", "input", "img")


@dataclass(frozen=True, slots=True)
class Html:
    source: str = ""

    def __len__(self) -> int:
        """Its size in the file, in bytes."""
        return len(self.source.encode())


Content: TypeAlias = "Html | str | Iterable[Content] | None"


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Html:
    """An element. Its name may end in classes, as in `p.note`, and `aria_label` stands for `aria-label`."""
    name, *classes = name.split(".")
    named = {"class": " ".join(filter(None, classes)) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{html.escape(_inert(str(value)))}"'
        for key, value in named.items()
        if value is not None
    )
    return Html(f"<{name}{written}>" + ("" if name in _VOID else f"{join(*children).source}</{name}>"))


def join(*children: Content) -> Html:
    return Html("".join(map(_source, children)))


def _source(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, Html):
        return content.source
    if isinstance(content, str):
        return html.escape(_inert(content), quote=False)
    return "".join(map(_source, content))


def _inert(text: str) -> str:
    return clean(redact(text))


def within(most_bytes: int, parts: Iterable[Html]) -> list[Html]:
    """The first of the parts that fit in a size together. No later one is asked for."""
    kept = []
    for part in parts:
        if (most_bytes := most_bytes - len(part)) < 0:
            break
        kept.append(part)
    return kept


def left_out(shown: int, total: int, plural: str, advice: str = "") -> Html | None:
    """A note that only some are shown, if that is so."""
    if shown >= total:
        return None
    return tag("p.note", f"Only {shown:,} of the {total:,} {plural} are shown. {advice}".strip())


def cut(text: str, most: int) -> Html:
    """The text, without its middle if it is long. Both ends stay, since an answer comes last."""
    text = redact(text)  # Half of a key would no longer be recognised.
    if len(text) <= most:
        return join(text)
    half = most // 2
    gap = tag("span.gap", f"{len(text) - 2 * half:,} characters left out")
    return join(text[:half], gap, text[-half:])


class Section(NamedTuple):
    name: str
    title: str
    body: Html


def section(name: str, title: str, *content: Content) -> Section | None:
    """A section of the page, or None if it has no content."""
    return Section(name, title, body) if (body := join(*content)) else None


def table(head: Iterable[Html], rows: Iterable[Html], kind: str = "") -> Html:
    """A table that scrolls sideways in a narrow window."""
    return tag("div.scrolls", tag(f"table.{kind}", tag("thead", tag("tr", head)), tag("tbody", rows)))


def pairs(items: Iterable[tuple[str, Content]], most_bytes: int, plural: str) -> Html:
    """A list of names and values."""
    listed = list(items)
    kept = within(most_bytes, (join(tag("dt", name), tag("dd", value)) for name, value in listed))
    return join(tag("dl", kept) if kept else None, left_out(len(kept), len(listed), plural))
