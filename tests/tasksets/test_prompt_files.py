"""What the model is given of a prompt file. Stored replies are replayed only while that stays the same."""

import pytest

import vftui as vf
from vftui.tasks.task import read_prompt_file

SAVED_ON_WINDOWS = b"\xef\xbb\xbfOne.\r\nTwo.\rThree.\n"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "prompt.txt").write_bytes(SAVED_ON_WINDOWS)
    return path


def test_a_system_prompt_keeps_its_line_ends(file):
    assert read_prompt_file(file, "key") == "One.\r\nTwo.\rThree.\n"


def test_a_judges_prompt_has_plain_line_ends(file):
    assert vf.Judge(vf.JudgeConfig(prompt_file=file)).build_messages() == "One.\nTwo.\nThree.\n"


@pytest.mark.parametrize(
    ("data", "problem"),
    [(b"\xe9", "is not UTF-8"), (b"a" * ((4 << 20) + 1), "is over 4 MB")],
    ids=["latin-1", "large"],
)
def test_a_bad_prompt_file_is_named_with_its_key(file, data, problem):
    file.write_bytes(data)
    with pytest.raises(vf.InputError, match=f"key: .*prompt.txt {problem}"):
        read_prompt_file(file, "key")
