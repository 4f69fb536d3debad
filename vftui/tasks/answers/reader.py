"""Finds the places where a reply commits to an answer. It never sees the right answer.

What stands there is read by the modules for numbers, letters, text and verdicts.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from vftui.core.messages import text_of
from vftui.core.traces.trace import NO_ANSWER_METRIC, Trace
from vftui.tasks.answers import phrases
from vftui.tasks.answers.spelling import fold_characters, split_emphasis, without_latex

T = TypeVar("T")
Part = Literal["body", "bullet", "step", "after list", "conclusion"]
"""Where a sentence stands. A step is a numbered item, and a conclusion is what a heading calls one."""

_MOST_MARKS = 30
_MARK_CHARS = 10_000
_END_CHARS = 20_000
_PARAGRAPH_CHARS = 1000

_THOUGHT = (
    r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratchpad|analysis|inner_monologue)"
)
_THINKING_TAG = re.compile(
    rf"""(?P<open><{_THOUGHT}>|\[think(?:ing)?\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>
        |<\|channel\|?>(?:analysis|thought))
      |</{_THOUGHT}>|\[/think(?:ing)?\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>|<channel\|>
      |<\|channel\|>final<\|message\|>""",
    re.IGNORECASE | re.VERBOSE,
)
_SPECIAL_TOKEN = re.compile(r"<\|(?!(?:begin|end)_of_box)\w{1,30}\|>")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_MARK = re.compile(
    rf"""(?P<box>{_BOX.pattern})
      | (?P<tag>(?i:<(?:final_)?answer>)|<\|begin_of_box\|>)
      | (?P<hashes>\#\#\#\#)(?!\#)(?=[^\w\n]*\d[\d.,/\ ]*(?:\S+\ ?){{0,1}}$|[^\n]{{1,200}}\Z)
      | ^[\#>\ ]*(?i:(?:the\ )?(?:final|correct)\ )?(?P<heading>{phrases.ANSWER})\ *$
      | {phrases.ANSWER}(?:,?\ {phrases.FINAL},?)?
        (?:(?P<phrase>\ ?{phrases.IS})\ ?:?|["']?\ ?(?:[:=→]|[-=]>|[-—](?=\ )))
      | (?<=\n)A:(?=\ ?[^\w\n]{{0,2}}\d[^\n]{{0,30}}\Z)(?P<reply>)
      | (?P<choose>{phrases.CHOOSE})""",
    re.VERBOSE | re.MULTILINE,
)
_TAG_END = re.compile(r"(?i:</(?:final_)?answer>)|<\|end_of_box\|>")
_ANOTHER_ANSWER = re.compile(r"(?i)\b(?:wrong|incorrect|your|their|an|no)\ \Z|(?:错误|错误的)\Z")
_ABOUT_THE_ANSWER = re.compile(r"(?i)\s*(?:\w+ed (?:on|by|from|in|to|as|with)\b|consistent|correct\b(?! \w))")
_BEFORE_THE_ANSWER = re.compile(
    r"(?:[\s:,]|```\w*|^[>*•] |(?i:therefore|thus|then|clearly|simply|probably|most likely|likely|indeed"
    r"|definitely|approximately|about|roughly|exactly)\b(?=,? [^\n]))*",
    re.MULTILINE,
)
_NEXT_QUESTION = re.compile(r"\n(?:Question|Q|Problem):")
_OR_ANOTHER_BOX = re.compile(rf"\}}[\s$,]*{phrases.OR}[\s$]*\Z")
_SUPPOSES = re.compile(phrases.SUPPOSES)
_CONCLUDES = re.compile(rf"(?:^\W*|[,;] (?:and )?){phrases.CONCLUDES}")
_ASIDE = re.compile(rf"\W*{phrases.ASIDE}|\((?=.*[^\W\d]{{2}}\W+[^\W\d]{{2}})[^()]*\)\W*\Z|.*\?\Z")
_AFTERWORD = re.compile(rf"\W*{phrases.AFTERWORD}")
_HEADING = re.compile(r"#{1,6} |(?i:step \d+\W*\Z)")
_CONCLUSION = re.compile(rf"\W*(?:(?i:step )?\d+\W+)?{phrases.CONCLUSION}(?:(?P<alone>\W*\Z)| ?:)")
_STEP = re.compile(r"(?i)step \d+\W+\w")
_SENTENCE_END = re.compile(
    r"""\n|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|Rs|vs)\.)(?<!\b[a-z]\.[a-z]\.)(?<!Mrs\.)
        (?!(?:(?<=\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\.)|(?<=\bSept\.))\ \d)\ +
      |(?<=\b[A-Z]\.)\ +(?=(?:The|It|This|That|So|There\w*|Thus|Let|I|We|However|Note|Option|If|Hope)\b)""",
    re.VERBOSE,
)
_FULL_STOP = re.compile(r"[.!?。]\W*\Z")
_RESTATES = re.compile(rf"\W*{phrases.RESTATES}")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_SPACE = re.compile(r"\s*")
_ITEM_NUMBER = re.compile(r"[ \t]*(?:\d{1,2}[.)]|[-*•>]) +(?=\S)")

_GIVEN_CHARS = 500


class Unclear(Exception):
    """The reply gives several answers where one is asked for, or one that cannot be read."""


def without_thinking(reply: str) -> str:
    """The reply without its think blocks. One that never closes runs to the end, and one that was opened in the
    prompt starts at the beginning."""
    kept: list[str] = []
    end, is_thinking = 0, False
    for tag in _THINKING_TAG.finditer(reply):
        if not tag["open"]:
            # What stood between two ends of thinking was thinking too.
            kept = kept if is_thinking else []
            end, is_thinking = tag.end(), False
        elif not is_thinking and reply[tag.start() - 1 : tag.start()] not in ("`", '"', "'"):
            kept.append(reply[end : tag.start()])
            is_thinking = True
    said = "\n".join([*kept, "" if is_thinking else reply[end:]])
    return _SPECIAL_TOKEN.sub("", said).strip()


def extract_boxed_answer(text: str, strict: bool = False) -> str:
    """The inside of the last `\\boxed{}`. With none, or an unclosed one: the text, or "" if `strict`."""
    for box in deque(_BOX.finditer(text), maxlen=1):
        if (inside := _inside_box(text, box.end(), len(text))) is not None:
            return inside
    return "" if strict else text


def _inside_box(text: str, start: int, limit: int) -> str | None:
    depth = 1
    for brace in _BRACE.finditer(text, start, limit):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start : brace.start()]
    return None


def first_sentence(text: str) -> str:
    end = _SENTENCE_END.search(text)
    return text[: end.start()] if end else text


@dataclass(frozen=True, slots=True)
class Mark:
    """A place where the reply says that its answer follows."""

    kind: Literal["box", "label", "phrase"]
    """A box or tag holds the answer alone. A label is such as "Answer:", and a phrase "the answer is"."""
    text: str
    """From the start of the answer. Only that of a box ends where the answer does."""
    start: int


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    start: int
    stressed: tuple[range, ...]
    """The places in `text` that had emphasis."""
    is_aside: bool
    part: Part = "body"

    @property
    def is_listed(self) -> bool:
        return self.part in ("bullet", "step")

    @property
    def closes(self) -> bool:
        return self.part in ("after list", "conclusion")

    @property
    def concludes(self) -> bool:
        return bool(_CONCLUDES.search(self.text))


class Reply:
    """What a model said, without thinking or emphasis and in ordinary characters."""

    def __init__(self, text: str, question: str = "", is_cut_off: bool = False) -> None:
        self.whole = text
        self.said = without_thinking(text)
        self.text, self._stressed = split_emphasis(fold_characters(self.said).strip())
        self.question = fold_characters(question[-_END_CHARS:])
        """What the reply only repeats from here is less likely to be its answer."""
        self.is_cut_off = is_cut_off or _breaks_off(self.text)
        # A base model goes on to set itself another question.
        answered = "\n" in self.text and _NEXT_QUESTION.search(self.text) and _MARK.search(self.text)
        if answered and (following := _NEXT_QUESTION.search(self.text, answered.end())):
            self.text = self.text[: following.start()]

    @cached_property
    def marks(self) -> list[Mark]:
        """The marks of an answer: last first, since a reply may correct itself, and supposed ones at the end."""
        text = self.text
        firm: list[Mark] = []
        supposed: list[Mark] = []
        for found in reversed(deque(_MARK.finditer(text), maxlen=_MOST_MARKS)):
            before = _SENTENCE_END.split(text[max(0, found.start() - 200) : found.start()])[-1]
            if (mark := self._mark(found, before)) is not None:
                is_supposed = _SUPPOSES.search(before + found[0]) and not _CONCLUDES.search(before)
                is_aside = found["phrase"] and _ASIDE.match(before)
                (supposed if is_supposed or is_aside else firm).append(mark)
        return firm + supposed

    @cached_property
    def sentences(self) -> list[Sentence]:
        """The sentences that may hold an unmarked answer. A reply that was cut off gave one at its start, or none."""
        sentences: list[Sentence] = []
        is_afterword = is_conclusion = False
        part: Part = "body"
        last_end = 0
        for start, end in self._sentence_places():
            text = self.text[start:end].rstrip()
            _, line_end, margin = self.text[last_end:start].rpartition("\n")
            if line_end or not last_end:
                part = _part_of_line(margin, text, part)
            last_end = end
            if not text.strip(" -=*_`$\\[]"):
                continue
            if sentences and _AFTERWORD.match(text):
                is_afterword = True
            elif is_afterword and _CONCLUDES.match(text):
                is_afterword = False
            conclusion = _CONCLUSION.match(text)
            is_heading = conclusion["alone"] is not None if conclusion else bool(_HEADING.match(text))
            if conclusion:
                is_conclusion, is_afterword = True, False
            elif is_heading or _STEP.match(text):
                is_conclusion = False
            stressed = tuple(
                range(place.start - start, place.stop - start)
                for place in self._near_the_ends
                if start <= place.start < end and not self._is_a_label(place)
            )
            is_aside = is_afterword or is_heading or bool(_ASIDE.match(text))
            sentences.append(
                Sentence(text, start, stressed, is_aside, "conclusion" if is_conclusion else part)
            )
        if self.is_cut_off:
            return sentences[:1]
        items = [index for index, sentence in enumerate(sentences) if sentence.is_listed]
        after = items[-1] + 1 if items[1:] else len(sentences)
        return sentences[:after] + [
            replace(s, part="after list") if s.part == "body" else s for s in sentences[after:]
        ]

    def sentences_from(self, start: int) -> list[Sentence]:
        return [s for s in self.sentences if s.start + len(s.text) > start]

    def committed(
        self, opening: Callable[[str], T | None], within: Callable[[Sentence], T | None]
    ) -> T | None:
        """The answer that the reply commits to, or None.

        `opening` reads an answer that a marked text starts with, and `within` one that a sentence holds. Each gives
        None where there is no answer of its kind, and may raise Unclear.
        """
        try:
            for mark in self.marks:
                if (found := opening(mark.text)) is not None:
                    return found
                if mark.kind == "label" and (found := self._unmarked(within, mark.start)) is not None:
                    return found
            return self._unmarked(within, None)
        except Unclear:
            return None

    def _unmarked(self, within: Callable[[Sentence], T | None], label_end: int | None) -> T | None:
        """The answer of the last sentence with one, unless an earlier one stands out and the working ends there."""
        start = label_end or 0
        sentences = self.sentences_from(start)
        for candidates in ([s for s in sentences if not s.is_aside], sentences):
            answering = [sentence for sentence in candidates if _holds_an_answer(within, sentence)]
            for sentence in reversed(answering):
                is_short = len(sentence.text.split()) <= 2 and ":" not in sentence.text
                leads = sentence is sentences[0] and (label_end is not None or is_short)
                is_stressed = _holds_an_answer(within, _stressed_part(sentence))
                if sentence.concludes or leads or is_stressed:
                    later = answering[answering.index(sentence) + 1 :]
                    is_a_step = sentence.concludes or "=" in sentence.text
                    goes_on = any(
                        "=" in s.text or (not is_stressed and self._adds_a_figure(s, start))
                        for s in later[-9:]
                    )
                    return within(later[-1] if is_a_step and goes_on else sentence)
            if answering:
                return within(answering[-1])
        return None

    def _adds_a_figure(self, sentence: Sentence, since: int) -> bool:
        """Whether the sentence works something out, and does not only repeat or restate."""
        before = f"{self.question} {self.text[max(since, sentence.start - _END_CHARS) : sentence.start]}"
        is_new = set(_FIGURE.findall(sentence.text)) - set(_FIGURE.findall(before))
        return bool(is_new) and not _RESTATES.match(sentence.text)

    def _mark(self, found: re.Match[str], before: str) -> Mark | None:
        text, start = self.text, found.end()
        if found["box"]:
            inside = _inside_box(text, start, start + _MARK_CHARS)
            if inside and (joined := _OR_ANOTHER_BOX.search(before)):
                other = extract_boxed_answer(before, strict=True)
                if other and before[: joined.start()].endswith(other):
                    inside = f"{other} or {inside}"
            return Mark("box", inside.strip(), start) if inside and inside.strip() else None
        if found["tag"]:
            end = _TAG_END.search(text, start, start + _MARK_CHARS)
            return Mark("box", text[start : end.start()].strip(), start) if end else None
        if found["reply"] is not None and "\nB:" in text:
            return None  # A line about someone called A, and not the A of "Q: ... A: 80".
        if _ANOTHER_ANSWER.search(before) or (found["phrase"] and _ABOUT_THE_ANSWER.match(text, start)):
            return None
        start = _BEFORE_THE_ANSWER.match(text, start).end()  # type: ignore[union-attr]
        rest = without_latex(text[start : start + _MARK_CHARS]).lstrip()
        return (
            Mark("phrase" if found["phrase"] or found["choose"] else "label", rest, start) if rest else None
        )

    def _sentence_places(self) -> Iterator[tuple[int, int]]:
        """The start and end of each sentence. Of a very long reply, only those near its two ends."""
        text = self.text
        size = len(text)
        for start, stop in (
            [(0, size)] if size <= 2 * _END_CHARS else [(0, _END_CHARS), (size - _END_CHARS, size)]
        ):
            while (start := _SPACE.match(text, start).end()) < stop:  # type: ignore[union-attr]
                if text[max(0, start - 9) : start].rstrip(" \t")[-1:] in ("", "\n") and (
                    item := _ITEM_NUMBER.match(text, start)
                ):
                    start = item.end() if "\n" in text else start
                end = _SENTENCE_END.search(text, start + 1, stop)
                yield start, end.start() if end else stop
                start = end.end() if end else stop

    @cached_property
    def _near_the_ends(self) -> list[range]:
        return self._stressed if len(self._stressed) <= 100 else self._stressed[:50] + self._stressed[-50:]

    def _is_a_label(self, place: range) -> bool:
        """Whether the emphasis is on a label such as "Step 1:" or "Total:", which says nothing of the answer."""
        text = self.text[place.start : place.stop + 1]
        return ":" in text[-2:] or text[:5].lower() == "step "


def _part_of_line(margin: str, text: str, above: Part) -> Part:
    """The part that a line is in, by what stands before its text. An indented line goes on with the one above."""
    if margin.strip()[:1].isdigit() or _STEP.match(text):
        return "step"
    if margin.isspace():
        return above
    return "bullet" if margin.strip("> \t") else "body"


def _breaks_off(text: str) -> bool:
    """Whether a long reply stops in the middle of a paragraph. Not every endpoint says that it cut one short."""
    end = text[-_PARAGRAPH_CHARS:]
    return (
        len(text) > 3 * _PARAGRAPH_CHARS
        and "\n" not in end
        and ". " in end
        and not _FULL_STOP.search(end[-9:])
    )


def _stressed_part(sentence: Sentence) -> Sentence:
    text = "; ".join(sentence.text[place.start : place.stop] for place in sentence.stressed)
    return Sentence(text, sentence.start, (), sentence.is_aside)


def _holds_an_answer(within: Callable[[Sentence], object], sentence: Sentence) -> bool:
    try:
        return bool(sentence.text) and within(sentence) is not None
    except Unclear:
        return True


def reply_of(trace: Trace[Any]) -> Reply:
    """The last reply, with the question that it answers: the last turn of the prompt, after any examples."""
    prompt = trace.task.data.prompt or ""
    question = prompt if isinstance(prompt, str) else text_of(prompt[-1].content)
    return Reply(trace.last_reply, question, trace.last_finish_reason == "length")


def record_answer(trace: Trace[Any], given: str | None, expected: str) -> None:
    """Record the expected and given answers on the trace. `given` is None if the reply has no answer."""
    trace.stamp(expected=expected, given=given and given[:_GIVEN_CHARS])
    trace.record_metric(NO_ANSWER_METRIC, float(given is None))
