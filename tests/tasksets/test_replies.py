"""Replies as models write them, each with the mark that a person gives. None stands for no answer."""

import pytest

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

COLOURS = ["red", "green", "blue", "grey"]
NUMERIC = [
    ("4", "The answer is **4**.", 1),
    ("4", "2 + 2 = 4", 1),
    ("18", "She sells 9 eggs at $2 each.\n\n**Answer: $18 per day** (that is $126 a week)", 1),
    ("18", "#### 18\nThis took 3 steps.", 1),
    ("18", "Janet makes **$18** every day from her 16 eggs.", 1),
    ("18", "So she makes $18 a day. That's $126 a week.", 1),
    ("10", "So he has 12 apples. Then he eats 2, leaving 10.", 1),
    ("23", "Aaron has 20+5 = 25 jewels.\nIf Siobhan has 2 fewer, she has 25-2 = 23 jewels.", 1),
    ("18", "She makes 18 dollars. If she had sold them at $3, she would make 27.", 1),
    ("80", "So x is 100/5 = 20 dollars.\nThen Jeff gets 4*20 = 80 dollars.\nA: 80", 1),
    ("42", "The answer is 41. Wait, that is wrong. The answer is 42.", 1),
    ("41", "The answer is 41. Wait, that is wrong. The answer is 42.", 0),
    ("42", "The answer is 42, not 41.", 1),
    ("41", "The answer is not 41.", None),
    ("42", "It is either 41 or 42.", None),
    ("42", "I'm sorry, but I can't help with that.", None),
    ("42", "Final Answer: The final answer is $42$. I hope it is correct.", 1),
    ("42", "**Final answer:**\n\n\\[\n\\boxed{42}\n\\]", 1),
    ("42", "Answer:\n- 42 apples\n- 3 baskets are used", 1),
    ("42", '{"answer": 42, "confidence": 0.9}', 1),
    ("42", "Answer: 42\nConfidence: 95%", 1),
    ("42", "<reasoning>6 times 8 is 48</reasoning>\n<answer>\n42\n</answer>", 1),
    ("42", "There are 42 students in the 3 classes.", 1),
    ("7", "There are seven days in a week.", 1),
    ("-5", "The temperature is –5 °C.", 1),
    ("5", "The temperature is −5 °C.", 0),
    ("1200", "Die Antwort lautet 1.200 Euro.", 1),
    ("2.5", "La réponse est 2,5 km.", 1),
    ("18", "所以她每天赚18美元。", 1),
    ("18", "答：她每天能赚１８美元。", 1),
    ("1000000", "The answer is 1 million.", 1),
    ("1.6e-19", "The charge is 1.6 × 10^-19 C.", 1),
    ("3", "1. Take 5.\n2. Subtract 2.\n3. That leaves 3.\n\nSo 3 are left.", 1),
]
CHOICE = [
    ("B", "The correct option is **B) green**, while A and C are wrong.", 1),
    ("A", "A is correct because blood is red.", 1),
    ("A", "A leaf is green, so B.", 0),
    ("B", "ANSWER: B\n\nOption A would suit a rose.", 1),
    ("B", "Let's see.\n\nA. red - no\nB. green - yes\nC. blue - no\nD. grey - no\n\n**B**", 1),
    ("B", "Leaves are green.", 1),
    ("B", "选B，因为A不对。", 1),
    ("B", "正解はBです。", 1),
    ("B", "Правильный ответ — B.", 1),
    ("B", "The answer is [[B]]", 1),
    ("B", "I'd go with (b).", 1),
    ("B", "Green or blue? The best option would be B. C is for the sky.", 1),
    ("B", "Answer: B\n\nNote that the answer is C for the sky.", 1),
    ("B", "Both B and C could be right.", None),
    ("B", "None of the above.", None),
    ("D", "Answer: $D$", 1),
]
TEXT = [
    ("Paris", "The capital of France is Paris.", 1),
    ("Paris", "**Paris** is the capital of France. It lies on the Seine.", 1),
    ("Paris", "The capital is Lyon, not Paris.", 0),
    ("Paris", "It could be Paris or Lyon.", 0),
    ("Paris", "Many think of Paris, but the answer is Lyon.", 0),
    ("Paris", "Answer: Paris, France", 1),
    ("Paris", "I don't know.", None),
    ("York", "Answer: New York", 0),
    ("The Beatles", "It was the beatles!", 1),
    ("北京", "中国的首都是北京。", 1),
    ("北京", "答案是上海，不是北京。", 0),
    ("Müller", "Die Antwort ist „Müller“.", 1),
    ("yes", "Yes, whales are mammals.", 1),
    ("yes", "No, although some say yes.", 0),
    ("False", "The statement is **false**.", 1),
    ("positive", "The sentiment of this review is positive.", 1),
    ("positive", "The review is not positive; it is negative.", 0),
    ("positive", "Sentiment: Negative\n\nIt starts on a positive note, but ends badly.", 0),
    ("H2O", "The formula is H₂O.", 1),
    ("C++", "The answer is C.", 0),
]
MATH = [
    (r"\frac{1}{2}", r"So $\boxed{0.5}$.", 1),
    ("1.25", r"so $AB=1\frac{1}{4}$, or $\boxed{1.25}$.", 1),
    ("2", r"It is $\boxed{3}$ or $\boxed{2}$.", 0),
    (r"2\sqrt{2}", r"The answer is $\sqrt{8}$.", 1),
    ("6.6e-34", r"\boxed{1.6 \times 10^{-19}}", 0),
]
CASES = [
    (kind, *case) for kind, cases in (("numeric", NUMERIC), ("choice", CHOICE), ("text", TEXT), ("math", MATH))
    for case in cases
]  # fmt: skip


@pytest.mark.parametrize(("kind", "answer", "reply", "mark"), CASES)
def test_a_reply_is_marked_as_a_person_would(kind, answer, reply, mark):
    verdict = Matcher(kind).judge(Reply(reply), [answer], COLOURS if kind == "choice" else ())
    assert (None if verdict.given is None else verdict.score) == mark, verdict


@pytest.mark.parametrize(
    ("kind", "answer", "reply", "mark"),
    [
        ("numeric", "16", "Janet has 16 eggs. She eats 3, so she has 16 - 3 =", None),
        ("numeric", "18", "Answer: 18\n\nShe has 16 eggs and", 1),
        ("choice", "B", "Green is one of the options. Looking at B, we", None),
        ("choice", "B", "B. green\n\nLeaves hold chlorophyll, which", 1),
        ("text", "Paris", "Paris is the capital. It is known for", 1),
    ],
)
def test_the_working_of_a_reply_that_was_cut_off_is_no_answer(kind, answer, reply, mark):
    cut = Reply(reply, "Janet has 16 eggs.", is_cut_off=True)
    verdict = Matcher(kind).judge(cut, [answer], COLOURS if kind == "choice" else ())
    assert (None if verdict.given is None else verdict.score) == mark, verdict
