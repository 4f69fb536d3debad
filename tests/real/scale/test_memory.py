"""Memory follows the concurrency: ten times the rows cost at most half as much memory again."""

import pytest

from benchmarks.measuring import bench
from tests.real.scale import large_data


@pytest.mark.parametrize("source", large_data.SOURCES)
def test_peak_memory_does_not_follow_the_data(source):
    with bench() as place:
        small, large = (large_data.peaks(place.url, source, rows) for rows in large_data.row_counts(source))
    measured = {command: (round(small[command]), round(large[command])) for command in small}
    print(source, measured)
    assert {command: sizes for command, sizes in measured.items() if sizes[1] > 1.5 * sizes[0]} == {}
