"""The sign-flip test and the corrections, against statsmodels and SciPy."""

from collections import Counter

import numpy as np
import pytest
import scipy
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from vftui.analysis.comparing.significance import LEVEL, benjamini_hochberg, holm, p_value


def p_of(values):
    return p_value(Counter(np.asarray(values).tolist()))


def scipys(values, resamples=np.inf):
    test = scipy.stats.permutation_test
    return test([values], np.sum, permutation_type="samples", n_resamples=resamples, rng=0).pvalue


def by_convolution(steps):
    chances = np.ones(1)
    for step in np.abs(steps):
        chances = (np.pad(chances, (0, 2 * step)) + np.pad(chances, (2 * step, 0))) / 2
    return chances[np.abs(np.arange(len(chances)) - len(chances) // 2) >= abs(sum(steps))].sum()


def test_rewards_of_0_and_1_get_mcnemars_exact_test():
    assert p_value({-1.0: 4, 0.0: 96}) == 0.125
    assert p_value({0.0: 5}) == p_value({}) == 1
    small = [(won, lost) for won in range(12) for lost in range(1, 12)]
    for won, lost in [*small, (90, 130), (0, 300), (700, 500), (499_000, 501_000)]:
        expected = mcnemar([[7, won], [lost, 7]], exact=True).pvalue
        assert p_value({1.0: won, -1.0: lost, 0.0: 14}) == pytest.approx(expected, rel=1e-7, abs=0)


def test_few_differences_of_any_size_get_the_exact_test():
    rng = np.random.default_rng(0)
    for count in range(2, 11):
        for values in (rng.normal(0.5, 1, count), rng.integers(-2, 5, count) / 4):
            assert p_of(values) == pytest.approx(scipys(values))


@pytest.mark.parametrize("rollouts", [2, 3, 10])
def test_several_rollouts_a_task_get_the_exact_test(rollouts):
    rng = np.random.default_rng(rollouts)
    for tasks, gain in [(30, 0.2), (60, 0), (60, 0.1), (61, 0.1), (400, 0.04), (400, -0.07)]:
        a, b = rng.binomial(rollouts, 0.5, tasks), rng.binomial(rollouts, 0.5 + gain, tasks)
        assert p_of(b / rollouts - a / rollouts) == pytest.approx(by_convolution(b - a), abs=1e-9)


def test_other_differences_get_a_seeded_permutation_test():
    rng = np.random.default_rng(1)
    for values in (rng.normal(0.3, 1, 40), rng.exponential(1, 150) - 0.88):
        assert p_of(values) == p_of(values[::-1]) == pytest.approx(scipys(values, 9999), rel=0.2)
        assert 0.005 < p_of(values) < 0.5


def test_thousands_of_differences_get_the_normal_limit_unless_a_few_outweigh_the_rest():
    values = np.random.default_rng(2).normal(0, 1, 20_000)
    values += 0.014 - values.mean()
    assert p_of(values) == pytest.approx(scipy.stats.ttest_1samp(values, 0).pvalue, rel=0.1)
    # The four large ones must all keep their sign, and the rest must then add to them.
    assert p_of([*values - 0.014, 1e4, 1e4, 1e4, 1e4]) == pytest.approx(0.125 / 2, rel=0.15)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_rewards_makes_no_difference(scale):
    for counts in ({1: 9, -1: 2}, {1: 300_000, -2: 149_000, 3: 5}, {2**0.5: 30, -1: 20}):
        scaled = {value * scale: count for value, count in counts.items()}
        assert p_value(scaled) == pytest.approx(p_value(counts)) and 0 < p_value(counts) < 0.1


@pytest.mark.parametrize("tasks", [10, 20, 100])
@pytest.mark.parametrize("rollouts", [1, 4])
def test_equal_models_are_called_different_at_most_one_time_in_twenty(tasks, rollouts):
    rng = np.random.default_rng(tasks)
    a, b = rng.binomial(rollouts, rng.beta(2, 2, (1000, tasks)), (2, 1000, tasks)) / rollouts
    assert np.mean([p_of(values) <= LEVEL for values in b - a]) <= 0.05


def test_the_corrections_are_those_of_statsmodels():
    rng = np.random.default_rng(3)
    for count in (1, 2, 7, 30):
        p_values = (rng.random(count) ** 3).round(2).tolist()
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
        assert benjamini_hochberg(p_values) == pytest.approx(multipletests(p_values, method="fdr_bh")[1])
    assert holm([]) == benjamini_hochberg([]) == []
