"""Reads what a question asks for, so that a clause of the reply can be compared with it."""

import re

from vftui.tasks.answers.clauses import SMALL_WORDS
from vftui.tasks.answers.spelling import keys_of, words_of

# They would fit the answer to any question.
_PLAIN_WORDS = SMALL_WORDS | frozenset(
    """what which who whom when where how why many much long do does did will would should must shall can as and
    or there together altogether overall them him her his their your about around roughly approximately
    exactly up only just usually typically normally generally ie namely total final comes come takes lasts
    costs applies need needs one""".split()  # noqa: SIM905
)
_ASKS_FOR_THE_SUBJECT = re.compile(
    r"(?i)\b(?:who|(?:which|what)(?: (?!(?:is|are|was|were|do|does|did|the|an?)\b)[\w-]+){1,3}?) "
    r"(?:(?:must|should|will|can) (?!be\b)(\w+)|(?!(?:is|was|has|does)\b)(\w+(?:s|ed)|wrote|won|made|built|led)\b"
    r"(?! (?:is|are|was|were|do|does|did)\b))"
)
_ASKS = re.compile(r"(?i)\b(?:who|what|which|when|where|how|why)\b")
_HOW_MANY = re.compile(r"(?i)\bhow many (\w+)")
_YEAR = re.compile(r"(?i)\b(?:what|which) year\b|\Awhen (?:did|was|were)\b")
_MONEY = re.compile(r"(?i)\b(?:fee|cost|price|charge|deposit|fine|salary)s?\b(?!.*(?:%|percent|\brate\b))")
_TOTAL = frozenset(("total", "altogether", "together", "combined", "all", "left"))
_MAY = re.compile(r"(?i)\b(?:can|could|(?-i:may)|might|some|also|sometimes|optional\w*)\b")
_PLACE = re.compile(r"(?i)\b(?:where|capital|city|country|town)\b")
_DERIVED = re.compile(r"(?<=\w{3})(?:e?abl|ment|ly|al)\Z")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +|\n")
_PAST_TENSES = {
    "became": "become", "began": "begin", "built": "build", "fell": "fall", "held": "hold", "led": "lead",
    "made": "make", "paid": "pay", "sank": "sink", "sold": "sell", "took": "take", "won": "win", "wrote": "write",
}  # fmt: skip
_MOST_CHARS = 500


class Question:
    """The text of a question, and the words of the sentence in it that asks."""

    def __init__(self, text: str) -> None:
        self.text = text
        asking = [sentence for sentence in _SENTENCE_END.split(text) if sentence.endswith("?")]
        self.asking = (asking[-1] if asking else text)[-_MOST_CHARS:]
        self._stems = frozenset(stems_of(self.asking))
        word = _ASKS.search(self.asking)
        self.asks_who = bool(word and word[0].casefold() == "who")
        self.asks_how = bool(word and word[0].casefold() in ("how", "why", "when"))
        self.asks_for_a_place = bool(_PLACE.search(self.asking))
        self.asks_for_a_year = bool(_YEAR.search(self.asking))
        self.asks_for_money = bool(_MONEY.search(self.asking)) and not _HOW_MANY.search(self.asking)
        self.asks_for_a_total = not _TOTAL.isdisjoint(keys_of(self.asking))
        self._asks_for_each = not {"each", "per"}.isdisjoint(keys_of(self.asking))
        self.is_about_the_past = not {"was", "were", "did"}.isdisjoint(keys_of(self.asking))
        self.sought = stems_of(self.asking[word.end() if word else 0 :])
        """The stems after its "what" or "how"."""
        self.topic = frozenset(self.sought[:2])
        verb = _ASKS_FOR_THE_SUBJECT.search(self.asking)
        self._verb = _uninflected((verb[1] or verb[2]).casefold()) if verb else None

    def words_in(self, text: str) -> frozenset[str]:
        """The stems of the question's words that a text takes up."""
        return self._stems.intersection(stems_of(text))

    def shared_with(self, text: str) -> int:
        return len(self.words_in(text))

    def new_in(self, text: str) -> list[str]:
        """The stems in a text that are not from the question."""
        new = [stem for stem in stems_of(text) if stem not in self._stems]
        return [*new, "total"] if self._asks_for_each and "total" in keys_of(text) else new

    def is_only_possible(self, before: str) -> bool:
        """Whether the words before a value only say what may be, as "You can extend it to" does, unasked."""
        return bool(_MAY.search(before)) and not _MAY.search(self.asking)

    def is_counted(self, text: str) -> bool:
        """Whether a text starts with the word after the question's "how many"."""
        counted = _HOW_MANY.search(self.asking)
        return bool(counted and stems_of(counted[1]) == stems_of(" ".join(text.split()[:1])) != [])

    def is_the_topic(self, text: str) -> bool:
        """Whether a text names what is asked for and no more, as "the capital" does for "What is the capital?"."""
        return not self.new_in(text) and not self.topic.isdisjoint(stems_of(text))

    def subject_in(self, clause: str) -> str | None:
        """What stands before the verb of a question such as "Who pays?", if the clause uses that verb."""
        for word in words_of(clause) if self._verb else ():
            if _uninflected(word.key) == self._verb:
                # The subject of "A clerk chosen by the buyer pays" is the clerk.
                subject = clause[: word.start].partition(" by ")[0].strip()
                is_a_noun = subject.casefold().rpartition(" ")[2] in ("the", "a", "an", "of", "for")
                return None if is_a_noun or word.key.endswith("ing") else subject
        return None


def stems_of(text: str) -> list[str]:
    """The stems of the words that say what a text is about. "Charged" has that of "chargeable"."""
    return [
        _DERIVED.sub("", _uninflected(key))
        for key in keys_of(text)
        if key not in _PLAIN_WORDS and key[0].isalnum()
    ]


def _uninflected(key: str) -> str:
    return re.sub(r"(?<=\w{3})(?:'s|ing|ed|es|e|s)\Z", "", _PAST_TENSES.get(key, key))
