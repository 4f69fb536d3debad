import pytest
from pydantic import BaseModel

from vftui.core.errors import InputError
from vftui.tasks.judges.criteria import read_criteria
from vftui.tasks.judges.verdicts import read_choice, read_object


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
        "<think>Verdict: yes",
    ],
)
def test_an_unclear_verdict_is_never_guessed(reply):
    with pytest.raises(ValueError, match="verdict"):
        read_choice(reply, ("yes", "no"))


def test_one_choice_inside_another_is_not_mistaken_for_it():
    assert read_choice("Grade: INCORRECT", ("correct", "incorrect")) == "incorrect"
    assert read_choice("A reply like this is wrong.\nB", ("A", "B")) == "B"


class Score(BaseModel):
    score: int


def test_the_one_fitting_object_is_found():
    assert read_object('Sets like {"a": 1} or {1, 2}.\n```json\n{"score": 3}\n```', Score).score == 3
    for reply in ('{"score": 3', '{"score": 3} or {"score": 4}', '{"score": "high"}', '{"a":' * 5000):
        with pytest.raises(ValueError, match=r"JSON|more than one"):
            read_object(reply, Score)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "r.toml",
            '[[criteria]]\nname = "a"\ntxt = "b"',
            r"r\.toml:3: criteria\.0\.txt: .*Did you mean 'text'",
        ),
        ("r.toml", '[[criteria]]\nname = "a"\ntext = "b"\nweight = -1', r"r\.toml:4: criteria\.0\.weight"),
        ("r.json", '[{"name": "a", "text": "b", "weight": 0}]', "every weight is 0"),
        ("r.json", '[{"name": "a", "text": "b"}, {"name": "a", "text": "c"}]', "two criteria are named 'a'"),
        ("r.json", '{"criteria": [', r"not JSON.*line 1"),
    ],
)
def test_a_bad_rubric_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_criteria(tmp_path / name, {})
