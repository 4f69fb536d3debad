import pytest

from vftui.tasks.judges.reference import read_choice


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("yes", "yes"),
        ("NO.", "no"),
        ("Yes, it matches; there is no difference.", "yes"),
        ("There is no doubt that it agrees.\n\n**Verdict:** yes", "yes"),
        ("Yes, it names a city, but the wrong one.\nVerdict: no", "no"),
        ("verdict: y\u200bes", "yes"),
        ("<think>Verdict: no</think>\nVerdict: Yes", "yes"),
        ('It uses {braces}. {"reason": "a {set}", "verdict": "no"}', "no"),
        ("So the verdict is \\boxed{yes}", "yes"),
        ("Yes, it is a city.\nVerdict → No", "no"),
        ("Yes, but… Verdict: No", "no"),
        ("### Verdict\n[[YES]]", "yes"),
        ("The two agree. Yes.", "yes"),
        ("Verdict:\r\nno\r\n", "no"),
    ],
)
def test_a_clear_verdict_is_read(reply, verdict):
    assert read_choice(reply, ("yes", "no")) == verdict


@pytest.mark.parametrize(
    "reply",
    [
        "There is no way to tell.",
        "No answer could be simpler, and this one is right.",
        "Nothing in my eyes is notable.",
        "Verdict: yes\nVerdict: no",
        "yes\nno",
        "Verdict: yes/no",
        "Verdict: no doubt it is right",
        "Verdict: yesterday",
        "Yes, close.\nMy verdict is incorrect",
        "Yes, it names a city. However, it is the wrong one.",
        "Yes, it is a city.\nResult: No",
        "<think>Verdict: yes",
    ],
)
def test_an_unclear_verdict_is_never_guessed(reply):
    with pytest.raises(ValueError, match="verdict"):
        read_choice(reply, ("yes", "no"))


def test_one_choice_inside_another_is_not_mistaken_for_it():
    assert read_choice("Grade: INCORRECT", ("correct", "incorrect")) == "incorrect"
    assert read_choice("A reply like this is wrong.\nB", ("A", "B")) == "B"
