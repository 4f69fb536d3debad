"""Compares two texts line by line, in bounded time."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import Literal, NamedTuple

_CONTEXT = 3
_MOST_MATCHED_LINES = 30_000
_UNENDED = "no newline at the end"


class Piece(NamedTuple):
    """Lines of a diff that have one sign. `@` says where a hunk is, and a backslash makes a remark."""

    sign: Literal["+", "-", " ", "@", "\\"]
    lines: list[str]


class Differ:
    """Makes diffs within a budget of effort, since difflib can take minutes. Past it, they are right but longer."""

    def __init__(self, effort: int = 5_000_000) -> None:
        self.effort = effort
        """About how many more lines it may look at."""

    def diff(self, before: str, after: str) -> Iterator[Piece]:
        old, new = _lines(before), _lines(after)
        for hunk in _Matcher(self, old, new).get_grouped_opcodes(_CONTEXT):
            if old and new:
                yield Piece("@", [f"line {hunk[0][3] + 1:,}"])
            for action, old_start, old_end, new_start, new_end in hunk:
                if action == "equal":
                    yield Piece(" ", [_bare(line) for line in old[old_start:old_end]])
                    continue
                removed, added = old[old_start:old_end], new[new_start:new_end]
                for piece in (Piece("-", removed), Piece("+", added)):
                    if piece.lines:
                        yield Piece(piece.sign, [_bare(line) for line in piece.lines])
                        if removed and added and not piece.lines[-1].endswith("\n"):
                            yield Piece("\\", [_UNENDED])


class _Matcher(SequenceMatcher[str]):
    def __init__(self, differ: Differ, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._differ, self._old, self._new = differ, old, new

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """Lines that both parts begin or end with are matched first, which costs no effort."""
        old, new = self._old, self._new
        ahi, bhi = len(old) if ahi is None else ahi, len(new) if bhi is None else bhi
        most = min(ahi - alo, bhi - blo)
        if same := next((at for at in range(most) if old[alo + at] != new[blo + at]), most):
            return Match(alo, blo, same)
        if same := next((at for at in range(most) if old[ahi - at - 1] != new[bhi - at - 1]), most):
            return Match(ahi - same, bhi - same, same)
        if self._differ.effort <= 0 or max(ahi - alo, bhi - blo) > _MOST_MATCHED_LINES:
            return Match(alo, blo, 0)
        places: dict[str, list[int]] = vars(self)["b2j"]
        self._differ.effort -= sum(1 + len(places.get(line, ())) for line in old[alo:ahi])
        return (
            super().find_longest_match(alo, ahi, blo, bhi) if self._differ.effort > 0 else Match(alo, blo, 0)
        )


def _lines(text: str) -> list[str]:
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + [last] * bool(last)


def _bare(line: str) -> str:
    return line.removesuffix("\n")
