"""The Files tab: each kept file, as a diff against the start."""

import shlex
import stat
from collections.abc import Iterator

from vftui.analysis.files.diffs import Differ, Piece
from vftui.analysis.files.present import in_reading_order, size_of, why_none, word_for
from vftui.core.errors import StoreError
from vftui.core.formatting import count_of
from vftui.core.timing import Phase
from vftui.store import files
from vftui.store.files import KeptFile
from vftui.store.reader import RunReader
from vftui.ui.document import Block, StyleName
from vftui.ui.trace.content import episodes
from vftui.ui.trace.content.sections import INDENT, QUOTE, Section, TraceView, dotted, notice

_FILE_CHARS = 200_000
_TAB_CHARS = 4_000_000
# Past these, a text is not compared: a line takes a hundred bytes of memory while it is.
_COMPARED_LINES = 200_000
_READ_BYTES = 128 << 20
_OUTLINE_CHARS = 36

_WORD_STYLES: dict[str, StyleName] = {"created": Phase.SUCCESS, "changed": "warning", "deleted": "error"}
_SIGN_STYLES: dict[str, StyleName] = {
    "+": Phase.SUCCESS,
    "-": "error",
    " ": "text",
    "@": "accent",
    "\\": "aside",
}


def sections(view: TraceView) -> list[Section]:
    row = view.attempt.row
    if view.files_in is None:
        return [notice(why_none(view.run_as_of(row), row))]
    try:
        with RunReader(view.files_in) as reader:
            page = _Page(reader, view)
            kept = in_reading_order(files.of_attempt(reader, row.id, row.attempt))
            if not view.has_several_traces:
                return list(map(page.section, kept))
            return list(
                episodes.tree(view, lambda number: (page.section(f) for f in kept if f.trace == number))
            )
    except StoreError as error:
        return [notice(str(error), "error")]


class _Page:
    """Makes the sections of one tab, which share its limits."""

    def __init__(self, reader: RunReader, view: TraceView) -> None:
        self._reader, self._differ = reader, Differ()
        self._chars, self._bytes = _TAB_CHARS, _READ_BYTES
        self._hint = f"To read it: vftui files {shlex.quote(view.run.path)} {view.attempt.row.name} -o DIR"

    def section(self, file: KeptFile) -> Section:
        word, name = word_for(file), file.name
        counts, body = ("", [_remark(f"Not kept: {file.note}.")]) if file.is_left_out else self._shown(file)
        if file.note and not file.is_left_out:
            body.insert(0, _remark(f"{file.note[0].upper()}{file.note[1:]}."))
        is_executable = file.kind == "file" and (file.mode or 0) & stat.S_IXUSR
        facts = dotted(word, size_of(file), "executable" if is_executable else "", counts)
        line: list[tuple[str, StyleName]] = [
            (f"{word:<10}", _WORD_STYLES.get(word, "muted")),
            (name if len(name) <= _OUTLINE_CHARS else f"…{name[-_OUTLINE_CHARS:]}", "text"),
            (f"  {dotted(file.note if file.is_left_out else counts or size_of(file))}", "muted"),
        ]
        return Section(f"file {file.trace} {name}", Block(name, "strong", note=facts), body, line)

    def _shown(self, file: KeptFile) -> tuple[str, list[Block]]:
        """How many lines were added and removed, and the blocks."""
        if self._chars <= 0 or self._bytes <= 0:
            return "", [_remark(f"Not shown, since this tab is full. {self._hint}")]
        try:
            before, after = self._read(file.original if file.has_original else None), self._read(file.content)
        except StoreError as error:
            return "", [Block(str(error), "error", INDENT)]
        new = _as_text(after)
        if file.kind == "link":
            was = [_remark(f"Before, it was {_as_text(before)!r:.200}.")] if file.has_original else []
            return "", [Block(after.decode(errors="replace")[:4096], margin=INDENT, label="a link to "), *was]
        if new is None:
            return "", [_remark(f"A binary file. {self._hint}")]
        old = _as_text(before)
        if file.change == "collected":
            return "", self._plain(new)
        if old is None or file.original == files.NOT_COPIED:
            lost = _remark("No diff: at the start it was binary, or too large to copy.")
            return "", [lost] if file.mode is None else [lost, *self._plain(new)]
        if file.original == file.content:
            return "", [_remark(f"The same text, now with permissions {stat.S_IMODE(file.mode or 0):o}.")]
        if max(old.count("\n"), new.count("\n")) > _COMPARED_LINES:
            return "", [_remark("No diff: it has too many lines."), *self._plain(new or old)]
        pieces = list(self._differ.diff(old, new))
        added, removed = (sum(len(piece.lines) for piece in pieces if piece.sign == sign) for sign in "+-")
        counts = " ".join(f"{sign}{count:,}" for sign, count in (("+", added), ("−", removed)) if count)
        return counts, list(self._blocks(pieces)) or [_remark("An empty file.")]

    def _read(self, key: bytes | None) -> bytes:
        content = files.read_content(self._reader, key) if key else b""
        self._bytes -= len(content)
        return content

    def _plain(self, text: str) -> list[Block]:
        if not text:
            return [_remark("An empty file.")]
        self._chars -= min(len(text), _FILE_CHARS)
        if len(text) <= _FILE_CHARS:
            return [Block(text.removesuffix("\n"), margin=QUOTE)]
        half = _FILE_CHARS // 2  # The end of a log says how it ended.
        cut = _remark(f"{count_of(len(text) - 2 * half, 'character')} not shown. {self._hint}")
        return [Block(text[:half], margin=QUOTE), cut, Block(text[-half:].removesuffix("\n"), margin=QUOTE)]

    def _blocks(self, pieces: list[Piece]) -> Iterator[Block]:
        room = _FILE_CHARS
        for sign, lines in pieces:
            text = "\n".join(f"{sign} {line}" for line in lines)
            if sign in "+-":  # Else a change of line endings would look like none.
                text = text.replace("\r", "␍")
            yield Block(text[:room], _SIGN_STYLES[sign], INDENT)
            self._chars -= min(len(text), room) + 1
            if (room := room - len(text) - 1) < -1:
                yield _remark(f"The rest is not shown. {self._hint}")
                return
            room = max(room, 0)


def _as_text(content: bytes) -> str | None:
    return None if b"\0" in content else content.decode(errors="backslashreplace")


def _remark(text: str) -> Block:
    return Block(text, "aside", INDENT)
