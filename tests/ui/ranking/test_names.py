"""An eval's name, where there is no room for all of it."""

import pytest
from rich.cells import cell_len

from vftui.ui.strips import short_eval_name

PROMPTED = "acme/atlas-large (system_prompt=Think-step-by-step)"


@pytest.mark.parametrize(
    ("name", "width", "shown"),
    [
        (PROMPTED, 60, PROMPTED),
        (PROMPTED, 40, "acme/atlas-large (Think-step-by-step)"),
        (PROMPTED, 26, "…/atlas-large …ep-by-step)"),
        ("acme/atlas-large temperature=0.7", 30, "…me/atlas-large …mperature=0.7"),
        ("acme/atlas-large", 12, "…atlas-large"),
    ],
)
def test_a_shortened_name_keeps_some_of_the_model_and_of_the_variant(name, width, shown):
    assert short_eval_name(name, width) == shown
    assert all(cell_len(short_eval_name(name, room)) <= room for room in range(4, 60))
