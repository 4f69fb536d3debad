"""Tasksets with large rows, and the peak memory of the commands that handle them."""

import csv
import gzip
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import VFTUI, scrubbed_env

SOURCES = ("jsonl", "images", "jsonl.gz", "json", "json object", "csv", "tsv", "parquet", "generator")
EXPORTS = ("jsonl", "csv", "atif", "verifiers")

_GENERATOR = """
import json
import vftui as vf

class Sum(vf.Task):
    def __init__(self, data, config, row):
        super().__init__(data, config)
        self.answer, self.document = row["answer"], row["prompt"].upper()

    @vf.reward
    async def correct(self, trace):
        return trace.last_reply == self.answer and self.document == self.data.prompt.upper()

class Sums(vf.Taskset):
    def load(self):
        with open("rows", encoding="utf-8") as file:
            for idx, row in enumerate(map(json.loads, file)):
                yield Sum(vf.TaskData(idx=idx, prompt=row["prompt"]), self.config.task, row)
"""
# A child starts with its parent's high-water mark, so a small process stands between the test and the command.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def row_counts(source):
    return (40, 400) if source == "images" else (30, 300)


def _text_rows(count):
    """1 MB each, all different, with one curly quote: Python then holds every character in two bytes."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=9)) for _ in range(500)]
    for number in range(count):
        text = " ".join(chance.choices(words, k=1000)) + " "
        yield {
            "prompt": f"What is {number} + 1?\nIt\u2019s {text * 100}",
            "answer": str(number + 1),
            "part": number % 3,
        }


def _image_rows(folder, count):
    for number in range(count):
        (folder / f"{number}.png").write_bytes(b"\x89PNG" + random.Random(number).randbytes(490_000))
        yield {
            "prompt": f"What is {number} + 1?",
            "answer": number + 1,
            "part": 0,
            "picture": f"{number}.png",
        }


def write(folder, source, count):
    """Writes the rows into `folder`, and gives the arguments that run them from there."""
    path = folder / "rows"
    rows = _image_rows(folder, count) if source == "images" else _text_rows(count)
    kind = {"images": "jsonl", "jsonl.gz": "jsonl", "generator": "jsonl", "json object": "json"}.get(
        source, source
    )
    if kind == "parquet":
        import pyarrow.parquet

        # One row group. A page is read whole, so the writer is made to end one after each row.
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path, write_batch_size=1)
    else:
        with (
            gzip.open(path, "wt", 1, "utf-8")
            if source == "jsonl.gz"
            else path.open("w", encoding="utf-8") as file
        ):
            if kind == "jsonl":
                file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            elif kind == "json":
                json.dump(list(rows) if source == "json" else {"test": list(rows)}, file, ensure_ascii=False)
            else:
                table = csv.DictWriter(
                    file, ["prompt", "answer", "part"], delimiter="," if kind == "csv" else "\t"
                )
                table.writeheader()
                table.writerows(rows)
    if source == "generator":
        (folder / "sums.py").write_text(_GENERATOR)
        return ["sums.py"]
    images = ["--taskset.image-field", "picture"] if source == "images" else []
    return ["dataset", "--taskset.path", "rows", "--taskset.format", kind, *images]


def peaks(url, source, count):
    """The peak resident megabytes of each command.

    A shuffle reads every row, and past the reading a format makes no difference: so only some are run whole.
    """
    with tempfile.TemporaryDirectory() as folder:
        return _peaks(Path(folder), url, source, count)


def _peaks(folder, url, source, count):
    run = ["run", *write(folder, source, count), "-m", "instant", "--client.base-url", url, "-c", "4"]
    found = {}

    def measure(name, *arguments, scored=None):
        command = [sys.executable, "-c", _MEASURE, VFTUI, *arguments, *(["--json"] if scored else [])]
        done = subprocess.run(
            command, cwd=folder, env=scrubbed_env(folder / "home"), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        output, _, peak = done.stdout.rstrip().rpartition("\n")
        if scored:
            summary = json.loads(output)
            assert (summary["rollouts"]["scored"], summary["reward"]["mean"]) == (scored, 1), summary
        found[name] = int(peak) / 1024

    measure("run -n 2 -s", *run, "-n", "2", "-s", "-o", "grown", scored=2)
    if source in ("jsonl", "images", "generator"):
        measure("run", *run, "-o", "out", scored=count)
    if source in ("jsonl", "images"):
        measure("resume -s, adding the other rows", "resume", "grown", "-n", str(count), scored=count)
        measure(
            "resume, replaying",
            "resume",
            "out",
            "--max-total-tokens",
            "999999999",
            "--rerun-changed",
            scored=count,
        )
        measure("rescore", "rescore", "out", "-o", "again", scored=count)
        for form in EXPORTS:
            measure(f"export as {form}", "export", "out", "--format", form, "-o", "/dev/null")
        measure("export as atif, to a folder", "export", "out", "--format", "atif", "-o", "atif/")
        measure("report", "report", "out")
        measure("report --by", "report", "out", "--by", "part")
        measure("compare", "compare", "out", "again")
    return found
