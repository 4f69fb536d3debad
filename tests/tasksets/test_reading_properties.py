"""How a reply is dressed never changes its mark."""

from hypothesis import given, settings
from hypothesis import strategies as st

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

CHOICES = ["copper wire", "dry wood", "salt water", "window glass"]
WORDS = ["Paris", "Rome", "New York", "Marie Curie", "oxygen", "São Paulo", "Москва", "東京"]

MARKED = [
    "Answer: {}", "The answer is {}.", "Final answer: {}", "<answer>{}</answer>", r"$\boxed{{{}}}$",
    "Having weighed 2 or 3 ideas, I can say that the answer is {}.", "## Answer\n\n{}", "**Answer:** {}",
    "答案是{}。", "答案：{}", "答えは{}です。", "정답은 {}입니다.", "Ответ: {}", "Die Antwort ist {}.",
    "La réponse est {}.", "الإجابة: {}", "उत्तर: {}", "คำตอบคือ {}",
]  # fmt: skip
BARE = ["{}", "{}.", "It is {}.", "I think it's {}."]
EMPHASIS = ["{}", "**{}**", "*{}*", "__{}__", "`{}`", "***{}***"]
BEFORE = [
    "", "Sure! Let me think about that.\n\n", "<think>Is it 7, or C, or Oslo? The answer is 7.</think>\n",
    "[THINK]Answer: D[/THINK]", "让我想一想。\n",
]  # fmt: skip
REMARKS = [
    "", "\n\nI hope this helps!", "\n\nLet me know if you want 2 more examples.",
    "\n\nNote: some books give {other}, which is a common slip.", "\n\n(Many people pick {other}.)",
    "\n\n希望这对你有帮助！", "\n\nA common mistake is {other}.", "\nMany students wrongly say {other}.",
    "\n\nThis is a classic from 1979.", "\n\nThe puzzle first appeared in 1979.",
]  # fmt: skip
AFTER_A_MARK = [*REMARKS, "\n\nThat took 3 steps, unlike {other}."]
DIGITS = ["0123456789", "０１２３４５６７８９", "٠١٢٣٤٥٦٧٨٩", "०१२३४५६७८९"]

quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@st.composite
def dressings(draw):
    """A template for a reply that gives {said}, and may go on to mention {other}."""
    wrapper, remarks = draw(
        st.sampled_from([*((w, AFTER_A_MARK) for w in MARKED), *((w, REMARKS) for w in BARE)])
    )
    emphasis = "{}" if "boxed" in wrapper else draw(st.sampled_from(EMPHASIS))
    body = wrapper.replace("{}", emphasis.format("{said}"), 1)
    return draw(st.sampled_from(BEFORE)) + body + draw(st.sampled_from(remarks))


def pairs(values):
    return st.lists(values, min_size=2, max_size=2, unique=True)


def marks(kind, reply, answers, choices=()):
    return [Matcher(kind).judge(Reply(reply), [answer], choices).score for answer in answers]


@quick
@given(dressings(), pairs(st.integers(-99_999, 99_999)), st.sampled_from(DIGITS), st.booleans())
def test_a_number_keeps_its_mark(dressing, numbers, digits, is_grouped):
    said = format(numbers[0], "," if is_grouped else "").translate(str.maketrans(DIGITS[0], digits))
    reply = dressing.format(said=said, other=numbers[1])
    for kind in ("numeric", "text"):
        assert marks(kind, reply, map(str, numbers)) == [1, 0], reply


@quick
@given(
    dressings(), pairs(st.sampled_from("ABCD")), st.sampled_from(["{0}", "({0})", "{0}) {1}", "{1}", "{2}"])
)
def test_a_choice_keeps_its_mark(dressing, letters, spelling):
    place = "ABCD".index(letters[0])
    said = spelling.format(letters[0], CHOICES[place], "ＡＢＣＤ"[place])
    reply = dressing.format(said=said, other=letters[1])
    assert marks("choice", reply, letters, CHOICES) == [1, 0], reply


@quick
@given(dressings(), pairs(st.sampled_from(WORDS)))
def test_words_keep_their_mark(dressing, words):
    reply = dressing.format(said=words[0], other=words[1])
    assert marks("text", reply, words) == [1, 0], reply
