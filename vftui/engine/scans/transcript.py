"""A rollout as text for a scanner: whole, or in parts. Nothing in it can pass for the prompt's own words."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from vftui.core.messages import AssistantMessage, calls_of, images_of, text_of
from vftui.core.text import content_key, to_json_text
from vftui.core.traces.graph import MessageNode
from vftui.store.episodes.rows import by_role
from vftui.store.rows import StoredAttempt

# A server would read these as its chat template's own tokens, wherever they stand.
_SPECIAL_TOKEN = re.compile(
    r"<(?=[|｜]|\w+\|>|/?(?:s|think|tool_call|tool_response|bos|eos|start_of_turn|end_of_turn)>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS|THINK)\])"
)


class Block(NamedTuple):
    """One stretch of a transcript. Only its text comes from the rollout."""

    heading: str
    text: str
    message: int | None
    """The number by which a scanner cites it."""


def quoted(text: str) -> str:
    """The text with `> ` before each line, whatever character ends a line."""
    lines = _SPECIAL_TOKEN.sub(r"\g<0>\\", text).splitlines()
    return "\n".join(f"> {line}" for line in lines or [""])


def shortened(text: str, most: int) -> str:
    """The start and the end of a long text, and how much lies between them."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters left out] {text[-half:]}"


class Transcript:
    """Every message of every trace and branch, numbered from 1. A part is a range of its characters."""

    def __init__(self, attempt: StoredAttempt, shows_score: bool) -> None:
        self.places: list[tuple[int, int]] = []
        """The trace and the node of each message."""
        self.images = 0
        self.has_a_reply = any(each.trace.num_turns for each in attempt.traces)
        self.outcome = _outcome(attempt) if shows_score else ""
        self._blocks: list[Block] = []
        for trace, stored in enumerate(attempt.traces if shows_score else attempt.players):
            first = len(self.places) + 1
            for index, node in enumerate(stored.trace.nodes):
                self.places.append((trace, index))
                self.images += len(images_of(node.message.content))
                notes = [f"trace {trace + 1} (role {stored.agent})"] if attempt.traces[1:] else []
                self._blocks += _blocks_of(node, first, index, notes)
        if self.outcome:
            self._blocks.append(Block("How it was scored:", self.outcome, None))
        self._starts = list(accumulate((len(block.text) for block in self._blocks), initial=0))
        self.whole = range(self._starts[-1])
        self.key = content_key(self._blocks)

    @cached_property
    def task(self) -> str:
        """The first thing that the user said."""
        return next((block.text for block in self._blocks if ", user" in block.heading), "")

    def text(self, part: range) -> str:
        shown = []
        for index in self._indices(part):
            block, start = self._blocks[index], self._starts[index]
            text = block.text[max(0, part.start - start) : part.stop - start]
            heading = block.heading if text == block.text else f"{block.heading[:-1]} (a piece of it):"
            shown.append(f"{heading}\n{quoted(text)}")
        return "\n\n".join(shown)

    def messages_in(self, part: range) -> set[int]:
        return {number for index in self._indices(part) if (number := self._blocks[index].message)}

    def halves(self, part: range) -> tuple[range, range]:
        """Split near the middle: between messages if that can be, else after a line, else after a word."""
        middle, slack = (part.start + part.stop) // 2, len(part) // 4
        index = bisect_right(self._starts, middle) - 1
        start, text = self._starts[index], self._blocks[index].text
        nearest = min(start, start + len(text), key=lambda edge: abs(edge - middle))
        cuts = [nearest, *(start + text.rfind(gap, 0, middle - start) + 1 for gap in "\n "), middle]
        cut = next(cut for cut in cuts if abs(cut - middle) <= slack)
        return range(part.start, cut), range(cut, part.stop)

    def excerpt(self, most: int) -> str:
        """The task, the last messages and the outcome, in about so many characters."""
        last = [block for block in self._blocks if block.message and block.text != self.task][-3:]
        pieces = [
            ("The task:", self.task, most // 4),
            *((block.heading, block.text, most // 2 // len(last)) for block in last),
            ("How it was scored:", self.outcome, most // 4),
        ]
        return "\n".join(f"{head}\n{quoted(shortened(text, room))}" for head, text, room in pieces if text)

    def _indices(self, part: range) -> range:
        return range(bisect_right(self._starts, part.start) - 1, bisect_left(self._starts, part.stop))


def _blocks_of(node: MessageNode, first: int, index: int, notes: list[str]) -> list[Block]:
    """Write one message as blocks. `first` numbers the trace's first message, and `index` is the node's place."""
    message, number = node.message, first + index
    notes = ["tool result" if message.role == "tool" else message.role, *notes]
    if node.parent is None and index:
        notes.append("starts a new conversation")
    elif node.parent not in (None, index - 1):
        notes.append(f"starts another branch after message {first + (node.parent or 0)}")
    if message.role == "assistant" and not node.sampled:
        notes.append("given to the model and not written by it")
    if images := len(images_of(message.content)):
        notes.append(f"with {images} image{'s' * (images > 1)} that you cannot see")
    speaker = f"{message.name}: " if message.name and message.role != "tool" else ""
    thinking = message.reasoning_content if isinstance(message, AssistantMessage) else None
    pieces = [
        (["thinking"], thinking or ""),
        ([], speaker + text_of(message.content)),
        *((["calls a tool"], f"{call.name}({call.arguments})") for call in calls_of(message)),
    ]
    return [
        Block(f"Message {number}, {', '.join([*notes, *own])}:", text, number)
        for own, text in [piece for piece in pieces if piece[1]] or [(["empty"], " ")]
    ]


def _outcome(attempt: StoredAttempt) -> str:
    row = attempt.row
    info, roles = attempt.main.trace.info, by_role(row.traces if row.traces[1:] else ())
    facts = {
        "reward": row.reward,
        "reward of each role": {role.name: role.reward for role in roles if role.reward is not None} or None,
        "scores": row.rewards if len(row.rewards) > 1 else None,
        "answer that was read from the reply": info.get("given"),
        "expected answer": info.get("expected", attempt.task.data.get("answer")),
        "stopped by": row.stop_condition,
        "cut short by a limit": "yes" if row.truncated else None,
        "error": row.error and f"{row.error.type} in {row.error.phase}: {row.error.message}",
    }
    known = {name: value for name, value in facts.items() if value is not None} or {"state": str(row.phase)}
    return "\n".join(f"{name}: {v if isinstance(v, str) else to_json_text(v)}" for name, v in known.items())
