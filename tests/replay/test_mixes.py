import pytest

from tests.replay.mixes import check_mixes


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.long
def test_stops_change_no_score_and_noise_costs_no_call(project, endpoint, seed):
    check_mixes(project, endpoint, seed, tasks=40, stops=["kill", "budget", "ctrl-c"])
