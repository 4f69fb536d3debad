"""The verdict of a comparison, its interval and what it could have shown, in seeded simulations."""

from collections import Counter

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from vftui.analysis.comparing.verdict import group_differences, paired_difference


def counts(won, lost, tied):
    return +Counter({(0.0, 1.0): won, (1.0, 0.0): lost, (1.0, 1.0): tied})


def means(a, b):
    return Counter(zip(a.tolist(), b.tolist(), strict=True))


def agrees(found):
    low, high = found.interval
    by_interval = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return by_interval == found.verdict and low <= found.mean <= high


def test_the_verdict_is_mcnemars_and_the_interval_never_contradicts_it():
    for won in range(16):
        for lost in range(16):
            is_clear = mcnemar([[0, won], [lost, 0]], exact=True).pvalue <= 0.05
            expected = "unclear" if not is_clear else "better" if won > lost else "worse"
            for tied in (0, 3, 100) if won + lost > 1 else (3, 100):
                found = paired_difference(counts(won, lost, tied))
                assert found.verdict == expected and agrees(found), (won, lost, tied)


def test_nor_does_it_with_rewards_of_any_size():
    rng = np.random.default_rng(0)
    verdicts = Counter()
    for tasks in rng.integers(2, 14, 400):
        scale = 10.0 ** rng.choice([-5, 0, 3, 300])
        a = rng.random(tasks) * scale
        found = paired_difference(
            means(a, a + (rng.standard_cauchy(tasks) + 2) * scale * (rng.random(tasks) < 0.9))
        )
        verdicts[found.verdict] += 1
        assert agrees(found)
    assert min(verdicts["better"], verdicts["unclear"]) > 50
    assert agrees(paired_difference(Counter({(3.0, 8.0): 10})))
    assert paired_difference(Counter({(1e308, -1e308): 9, (0.0, 1.0): 1})).verdict == "worse"


@pytest.mark.parametrize(
    ("tasks", "wins", "losses"),
    [(10, 0.3, 0.1), (30, 0.02, 0.1), (100, 0, 0.02), (100, 0.01, 0.04), (200, 0.1, 0.1), (1319, 0.12, 0.08)],
)
def test_the_interval_covers_the_truth_even_if_few_tasks_differ(tasks, wins, losses):
    drawn = np.random.default_rng(0).multinomial(tasks, [wins, losses, 1 - wins - losses], 4000)
    covered = 0
    for each, times in Counter(map(tuple, drawn.tolist())).items():
        low, high = paired_difference(counts(*each)).interval
        covered += times * (low <= wins - losses <= high)
    assert 0.94 <= covered / 4000 <= (0.97 if tasks * (wins + losses) > 20 else 1)


def test_equal_models_with_graded_rewards_are_called_different_one_time_in_twenty():
    a, b = np.random.default_rng(1).beta(0.5, 2, (2, 2000, 10))
    claimed = np.mean(
        [paired_difference(means(*pair)).verdict != "unclear" for pair in zip(a, b, strict=True)]
    )
    assert 0.035 <= claimed <= 0.06  # The test's own rate is 50 in 1,024, and 2,000 trials give it to 0.01.


@pytest.mark.parametrize(("tasks", "each_way"), [(20, 0), (100, 0), (100, 2), (198, 20), (1319, 132)])
def test_the_difference_that_could_have_been_shown_is_found_about_four_times_in_five(tasks, each_way):
    gain = paired_difference(counts(each_way, each_way, tasks - 2 * each_way)).detectable
    losses = max(0, each_way / tasks - gain / 2)
    drawn = np.random.default_rng(0).multinomial(tasks, [losses + gain, losses, 1 - 2 * losses - gain], 500)
    assert (
        0.74
        <= np.mean([paired_difference(counts(*each)).verdict == "better" for each in drawn.tolist()])
        <= 0.9
    )


def test_groups_are_corrected_for_their_number():
    rng = np.random.default_rng(2)
    for _ in range(30):
        drawn = rng.multinomial(60, [0.2, 0.05, 0.75], 8).tolist()
        *groups, empty = group_differences([*(counts(*each) for each in drawn), Counter()])
        raw = [mcnemar([[0, won], [lost, 0]], exact=True).pvalue for won, lost, _ in drawn]
        clear, adjusted, *_ = multipletests(raw, method="fdr_bh")
        assert [group.adjusted_p_value for group in groups] == pytest.approx(adjusted)
        assert [group.verdict != "unclear" for group in groups] == clear.tolist()
        assert all(map(agrees, groups)) and empty.p_value is None
