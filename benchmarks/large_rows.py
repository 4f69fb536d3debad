"""Large prompts and images: `python -m benchmarks.large_rows [memory] [export]`."""

import sys

from benchmarks.measuring import bench, machine, median, verdict
from tests.real.scale import large_data
from tests.support import VFTUI


def memory(place):
    for source in large_data.SOURCES:
        sizes = large_data.row_counts(source)
        small, large = (large_data.peaks(place.url, source, rows) for rows in sizes)
        for command, before in small.items():
            after = large[command]
            what = f"{source}, {command}, {sizes[0]} to {sizes[1]} rows"
            shown = f"{before:.0f} to {after:.0f} MB, {after / before:.2f} times"
            verdict(what, shown, 1.5, after / before <= 1.5)


def export(place):
    seconds = {}
    for rows in (30, 300):
        folder = place.new_folder().parent
        flags = [*large_data.write(folder, "jsonl", rows), "-m", "instant", "--client.base-url", place.url]
        place.measure([VFTUI, "run", *flags, "-c", 4, "-o", "out"], cwd=folder)
        for form in large_data.EXPORTS:
            command = [VFTUI, "export", "out", "--format", form, "-o", "/dev/null"]
            seconds[form, rows] = median([place.measure(command, cwd=folder) for _ in range(3)]).seconds
    for form in large_data.EXPORTS:
        before, after = seconds[form, 30], seconds[form, 300]
        shown = f"{before:.2f} to {after:.2f} s, {after / before:.1f} times"
        verdict(f"export as {form}, 30 to 300 rows", shown, 10, after / before <= 10)


if __name__ == "__main__":
    print(machine(), flush=True)
    with bench() as place:
        for measure in (memory, export):
            if measure.__name__ in sys.argv or not sys.argv[1:]:
                measure(place)
