import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
import scipy

from vftui.analysis.statistics import (
    TaskScores,
    mean_interval,
    paired_interval,
    pass_all_k,
    pass_at_k,
    student_t95,
)


def scores(tasks):
    return Counter(TaskScores(len(task), sum(task) / len(task), task.count(1)) for task in tasks)


def interval(tasks):
    return mean_interval(scores(tasks), {reward for task in tasks for reward in task})


def scipy_wilson(hits, trials):
    return tuple(scipy.stats.binomtest(hits, trials).proportion_ci(method="wilson"))


@pytest.mark.parametrize("df", [1, 2, 3, 4, 29, 199, 200, 201, 99_999])
def test_t_is_scipys(df):
    assert student_t95(df) == pytest.approx(scipy.stats.t.ppf(0.975, df), rel=1e-8)


@pytest.mark.parametrize(("hits", "tasks"), [(0, 1), (1, 1), (2, 3), (0, 50), (50, 50), (163, 200)])
@pytest.mark.parametrize("repeats", [1, 4])
def test_one_result_a_task_gives_wilsons_interval_however_often_it_is_repeated(hits, tasks, repeats):
    found = interval([[1] * repeats] * hits + [[0] * repeats] * (tasks - hits))
    assert found == pytest.approx(scipy_wilson(hits, tasks))


def test_rollouts_never_count_for_more_than_independent_ones():
    assert interval([[1, 0]] * 10) == pytest.approx(scipy_wilson(10, 20))


def test_correlated_results_give_the_score_interval_at_the_effective_size():
    draw = np.random.default_rng(0)
    tasks = (draw.random((60, 4)) < draw.beta(1, 1, (60, 1))).astype(int)
    share = tasks.mean()
    size = (
        share
        * (1 - share)
        / (scipy.stats.sem(tasks.mean(1)) * scipy.stats.t.ppf(0.975, 59) / scipy.stats.norm.ppf(0.975)) ** 2
    )
    assert 60 < size < 240
    z = [(share - end) / math.sqrt(end * (1 - end) / size) for end in interval(tasks.tolist())]
    assert z == pytest.approx(scipy.stats.norm.ppf([0.975, 0.025]))


def test_other_rewards_give_students_interval_over_the_tasks():
    tasks = np.random.default_rng(1).normal(3, 2, (25, 3))
    expected = scipy.stats.ttest_1samp(tasks.mean(1), 0).confidence_interval()
    assert interval(tasks.tolist()) == pytest.approx(tuple(expected))


def test_uneven_tasks_give_the_sandwich_estimate():
    draw = random.Random(2)
    tasks = [[draw.gauss(0, 3) for _ in range(draw.randint(1, 5))] for _ in range(30)]
    rewards = np.concatenate(tasks)
    meat = sum(sum(np.array(task) - rewards.mean()) ** 2 for task in tasks)
    error = math.sqrt(meat * 30 / 29) / len(rewards)
    assert interval(tasks) == pytest.approx(scipy.stats.t.interval(0.95, 29, rewards.mean(), error))


def test_the_paired_interval_is_scipys():
    a, b = np.random.default_rng(3).random((2, 40))
    assert paired_interval(Counter(b - a), True) == pytest.approx(
        tuple(scipy.stats.ttest_rel(b, a).confidence_interval())
    )


def test_tasks_that_all_agree_are_not_certainty():
    unseen = scipy_wilson(0, 5)[1]
    assert interval([[0.5]] * 5) == pytest.approx((0.5 - unseen / 2, 0.5 + unseen / 2))
    assert paired_interval({0.0: 5}, True) == pytest.approx((-unseen, unseen))
    assert interval([[7.0]] * 5) is None
    assert interval([[0.2, 0.9]]) is None


def test_weights_that_nearly_make_one_are_a_pass():
    assert interval([[0.7 + 0.2 + 0.1]] * 3) == pytest.approx(scipy_wilson(3, 3))


@pytest.mark.parametrize("k", range(1, 7))
def test_pass_rates_equal_a_count_over_every_subset(k):
    draw = random.Random(k)
    tasks = [[draw.randint(0, 1) for _ in range(draw.randint(1, 6))] for _ in range(40)]
    subsets = [list(itertools.combinations(task, k)) for task in tasks if len(task) >= k]
    for rate, passes in ((pass_at_k, any), (pass_all_k, all)):
        expected = np.mean([np.mean([passes(subset) for subset in task]) for task in subsets])
        assert rate(scores(tasks), k) == pytest.approx(expected)


def test_pass_rates_are_unbiased():
    for rate, truth in ((pass_at_k, 1 - 0.7**3), (pass_all_k, 0.3**3)):
        estimates = [rate({TaskScores(8, hits / 8, hits): 1}, 3) for hits in range(9)]
        assert np.dot(estimates, scipy.stats.binom.pmf(range(9), 8, 0.3)) == pytest.approx(truth)


def test_pass_at_k_with_thousands_of_rollouts():
    found = pass_at_k({TaskScores(5000, 0.001, 5): 1}, 1024)
    assert found == pytest.approx(scipy.stats.hypergeom.sf(0, 5000, 5, 1024))


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.3, 0.3), (6, 2), (0.9, 0.1), (0.05, 1.6)])
def test_the_interval_covers_the_truth_95_times_in_100(alpha, beta):
    """2,000 trials of 200 tasks. A task's 4 rollouts share its chance of a pass, which correlates them."""
    draw = np.random.default_rng(0)
    covered = 0
    for passes in draw.binomial(4, draw.beta(alpha, beta, (2000, 200))).tolist():
        tasks = {TaskScores(4, hits / 4, hits): times for hits, times in Counter(passes).items()}
        low, high = mean_interval(tasks, {0, 1})
        covered += low <= alpha / (alpha + beta) <= high
    assert 0.93 <= covered / 2000 <= 0.97


def test_the_paired_interval_covers_the_true_difference():
    draw = np.random.default_rng(0)
    chances = draw.beta(1, 1, (2000, 200))
    trials = (draw.binomial(4, chances * 0.9) - draw.binomial(4, chances)) / 4
    intervals = [paired_interval(Counter(differences), True) for differences in trials.tolist()]
    assert 0.93 <= np.mean([low <= -0.05 <= high for low, high in intervals]) <= 0.97
