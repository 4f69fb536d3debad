import pytest

from vftui.core.errors import InputError
from vftui.tasks.judges.rubric import Criterion, read_criteria, read_grades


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


TONE = Criterion(name="polite_tone", text="?")
DEPTH = Criterion(name="depth", text="?", choices=["1", "2", "3"])


@pytest.mark.parametrize(
    "reply",
    [
        '{"verdicts": [{"name": "Polite Tone", "verdict": true}, {"name": "**depth**", "verdict": 2}]}',
        '[{"Criterion": "polite-tone", "Verdict": "Yes."}, {"name": "depth:", "score": 2.0}]',
        '{"polite_tone": "**yes**", "depth": "2", "overall": "good"}',
        '{"verdicts": {"POLITE_TONE": {"reason": "no", "verdict": "yes ✅"}, "depth": {"rating": "2."}}}',
        '{"name": "polite_tone", "verdict": "True"}\n{"name": "depth", "verdict": "２"}',
        'It gives {"name": "Al", "answer": "no"}.\n' + "[{'polite_tone': True}, {'depth': 2},]",
    ],
)
def test_grades_are_read_in_any_natural_shape(reply):
    assert read_grades(reply, [TONE, DEPTH]) == {"polite_tone": 1, "depth": 0.5}


@pytest.mark.parametrize(
    "verdict",
    ['"yes/no"', '"yes?"', '"yes ❌"', '"Yes, but no"', '"not yes"', '"yes" or "no"', "null", "1", '["yes"]'],
)
def test_an_unclear_grade_is_refused(verdict):
    with pytest.raises(ValueError, match=r"not one of|JSON"):
        read_grades(f'{{"verdicts": [{{"name": "polite_tone", "verdict": {verdict}}}]}}', [TONE])


@pytest.mark.parametrize(
    "reply",
    [
        '{"polite_tone": "yes"}',
        '{"verdict": "yes"}',
        '{"polite_tone": "yes", "depth": true}',
        '{"polite_tone": "yes", "Polite tone": "no", "depth": 2}',
        '{"polite_tone": "yes", "depth": 2} or {"polite_tone": "no", "depth": 2}',
        '{"polite_tone": {"grade": "yes", "result": "no"}, "depth": 2}',
        '[{"polite_tone": "yes", "depth": 2}, {"name": "length", "verdict": "no"}]',
        '{"verdicts": [{"name": "polite_tone", "verdict": "yes"}, {"name": "depth", "verdict": "2"}',
    ],
)
def test_missing_doubled_or_cut_off_grades_are_refused(reply):
    with pytest.raises(ValueError, match=r"in place of|not one of|more than one|cut off"):
        read_grades(reply, [TONE, DEPTH])


def test_names_and_choices_that_look_alike_are_kept_apart():
    marks = ["yes", "no"], ["A-", "A", "A+"]
    twins = [
        Criterion(name=name, text="?", choices=each) for name, each in zip(("ab", "a b"), marks, strict=True)
    ]
    assert read_grades('{"ab": true, "a b": "**A+**"}', twins) == {"ab": 0, "a b": 1}
    assert read_grades('{"reason": "rude", "verdict": false}', [TONE]) == {"polite_tone": 0}
    with pytest.raises(ValueError, match="in place of"):
        read_grades('{"AB": true, "a b": "A"}', twins)
