import pytest

from vftui.core.errors import InputError
from vftui.tasks.judges.criteria import read_criteria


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
