import pytest

from tests.resume.chaos import survive


# Up to ten minutes on a slow machine, and longer while it shares the cores.
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("outside", [False, True], ids=["built-in", "command"])
def test_a_hundred_kills_change_nothing(project, endpoint, outside):
    survive(project, endpoint, kills=100, outside=outside, seed=100)


def test_twenty_kills_with_another_seed_change_nothing(project, endpoint):
    survive(project, endpoint, kills=20, outside=False)
