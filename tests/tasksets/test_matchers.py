import pytest

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

CITIES = ["Paris", "Rome", "Vitamin C", "Oslo"]


@pytest.mark.parametrize(
    ("kind", "answer", "right", "wrong"),
    [
        ("exact", "Café au lait", [" cafe\u0301  AU lait\n"], ["Café", "Café au lait!", ""]),
        ("exact", "false", ["False"], ["true", "0"]),
        ("contains", "cat", ["A cat.", "concatenate a CAT", "**cat**", "_cat_"], ["concatenate", "cats"]),
        (
            "contains",
            "5",
            ["It is 5.", "$5", "5, surely", "5.0", "(5)"],
            ["15", "50", "5.5", "0.5", ".5", "-5", "−5", "-$5", "5,000", "1/5", "5/8", "5e3"],
        ),
        ("contains", "-5", ["x=-5"], ["5", "8-5", "-55"]),
        ("contains", "東京", ["首都は東京です"], ["京都"]),
        ("contains", "a.*b", ["use a.*b here"], ["axxb"]),
        (
            "numeric",
            "3 + 4 = 7\n#### 1,200",
            ["$1200.00", "1.2e3"],
            ["12000", "200", "-1200", "1200 or 7", ""],
        ),
        ("numeric", "0", ["0.0"], ["nothing", "10", "10 000"]),
        ("numeric", "0.1", ["1/10"], ["0.10000000000000001"]),
    ],
)
def test_only_right_replies_are_accepted(kind, answer, right, wrong):
    assert [reply for reply in right + wrong if Matcher(kind).judge(Reply(reply), [answer]).score] == right


@pytest.mark.parametrize(
    ("kind", "answer"), [("exact", "x"), ("contains", "x"), ("numeric", "7"), ("choice", "B")]
)
def test_thinking_is_not_an_answer(kind, answer):
    def correct(reply):
        return Matcher(kind).judge(Reply(reply), [answer]).score

    assert correct(f"<think>9 or C</think>{answer}")
    assert correct(f"9 or C</think>\n{answer}")
    assert not correct(f"<think>{answer}</think>I give up")
    assert not correct(f"<think>{answer}")


def test_case_can_matter_and_any_accepted_answer_counts():
    matcher = Matcher("exact", case_sensitive=True)
    assert [matcher.judge(Reply(reply), ["Co", "cobalt"]).score for reply in ("CO", "Co", "cobalt")] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    "reply",
    ["B", "b", "(B)", "**B.**", "B) Rome", "rome.", "B. Rome is not Paris", "Answer: B", "answer: b",
     "**Answer:** (B)", "A is tempting, but the answer is B.", r"So \boxed{\text{B}}", "I pick option B",
     "The answer is A. No, wait. Final answer: B", "A city like that must be B.", "Answer:\nB. Rome",
     "A. Paris: no\nB. Rome: yes\n\nThe correct answer is B, and A is wrong.", "<answer>B</answer>"],
)  # fmt: skip
def test_a_clear_choice_is_read(reply):
    assert Matcher("choice").judge(Reply(reply), ["B"], CITIES).given == "B"


@pytest.mark.parametrize(
    "reply",
    ["", "A or B", "A, B", "A/B", "Answer: B or C", "Answer: (B) and (C)", "Answer: A, B, C, D",
     "The answer is B (Rome) or maybe C", "The answer is not B", "A. Paris\nB. Rome",
     "A dog barks.", "The answer is a city.", "Because.", "E", "Washington, D.C.", "Answer B is wrong.",
     "I cannot tell.", "It is not B.", "Answer:\nA. Paris\nB. Rome"],
)  # fmt: skip
def test_an_unclear_choice_is_no_choice(reply):
    assert Matcher("choice").judge(Reply(reply), ["B"], CITIES).given is None


def test_a_letter_within_a_choice_is_not_a_second_choice():
    assert Matcher("choice").judge(Reply("A. Vitamin C"), ["A"], ["Vitamin C", "Iron", "Zinc"]).given == "A"
