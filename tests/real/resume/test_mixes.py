import pytest

from tests.replay.mixes import check_mixes


@pytest.mark.parametrize("seed", range(10, 16))
def test_stops_change_no_score_and_noise_costs_no_call(project, endpoint, seed):
    check_mixes(project, endpoint, seed, tasks=100, stops=["kill", "budget", "ctrl-c"] * 2)
