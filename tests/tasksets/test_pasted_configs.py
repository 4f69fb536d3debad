import pytest

from vftui.config.reading.load import load_config
from vftui.core.errors import InputError


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('model = "m"\rseed = 1\r', "CR alone"),
        ('```toml\nmodel = "m"\n```\n', "Markdown fence"),
        ('model =\u00a0"m"\n', "no-break space"),
        ("model = “m”\n", "left double quotation mark"),
        ('model = "data\\my.csv"\n', "single quotes"),
    ],
)
def test_a_fault_that_is_hard_to_see_is_named(tmp_path, text, cause):
    (tmp_path / "c.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=f"c.toml:1: not valid TOML: .*{cause}"):
        load_config(tmp_path / "c.toml")
