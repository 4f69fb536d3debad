"""Making labels, and drawing the sample for a review."""

from collections import Counter

import pytest

from tests.ui.runs import StoredRun
from vftui.analysis.labels.annotating import label_for, note_for, parse_label
from vftui.analysis.labels.sample import Sample, draw, labelled, samples
from vftui.core.errors import InputError
from vftui.core.timing import Phase
from vftui.store import annotations
from vftui.store.reader import RunReader


@pytest.mark.parametrize(
    ("text", "value"),
    [("pass", "pass"), (" FAIL ", "fail"), ("TRUE", "pass"), ("-2", -2), ("−.5", -0.5), ("none", None)],
)
def test_a_label_is_read_as_it_is_typed(text, value):
    assert parse_label(text) == value


@pytest.mark.parametrize("text", ["", "maybe", "nan", "inf", "1e999", "1_0", "1,000", "1e200"])
def test_anything_else_is_no_label(text):
    with pytest.raises(InputError, match="is not a label"):
        parse_label(text)


def test_only_an_ended_rollout_takes_a_label_and_any_takes_a_note(tmp_path):
    run = StoredRun(tmp_path / "run", 2)
    run.rollout(0).answer().score(1)
    run.rollout(1).answer().reach(Phase.RUNNING)
    with RunReader(run.commit().folder) as reader:
        ended, active = reader.rollouts()
        with pytest.raises(InputError, match="1-0 has not ended"):
            label_for(active, "pass")
        annotations.add(run.folder, [label_for(ended, 0), note_for(active, " slow ")])
        assert labelled(reader) == {ended.id}
        assert [each.text for each in annotations.of_rollout(reader, active.id)] == ["slow"]
        annotations.add(run.folder, [label_for(ended, None)])
        assert labelled(reader) == set()
    run.close()


def test_a_sample_is_of_scored_rollouts_and_is_kept_and_enlarged(stored):
    folder = stored("run", [({"n": n}, [1, None]) for n in range(20)])
    first = draw(folder, 5, 7)
    assert draw(folder) == first and draw(folder, 3) == first[:3]
    larger = draw(folder, 12)
    assert larger[:5] == first and draw(folder) == larger
    assert draw(folder, 5, 8) != first and draw(folder, 5, 7) == first
    with RunReader(folder) as reader:
        assert samples(reader)[1].drawn >= set(first) and samples(reader)[1].seed == 7
        assert sorted(draw(folder, 99)) == [row.id for row in reader.rollouts() if row.reward == 1]


def test_each_scored_rollout_is_as_likely_to_come_first(stored):
    from scipy.stats import chisquare

    with RunReader(stored("run", [({"n": n}, [1, 0]) for n in range(5)])) as reader:
        firsts = Counter(min(Sample(seed, 1).ranked(reader, 1))[1] for seed in range(500))
    assert len(firsts) == 10 and chisquare(list(firsts.values())).pvalue > 0.01


def test_a_run_with_nothing_scored_has_no_sample(stored):
    with pytest.raises(InputError, match="no scored rollout"):
        draw(stored("run", [({}, [None])]))
