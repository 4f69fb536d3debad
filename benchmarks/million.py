"""Reading a finished run of a million rollouts: `python -m benchmarks.million`, from the repository's root.

Each run is a small real one, multiplied in SQL with fresh tasks, messages, scores, times and token counts. Each figure
is of the whole process, from its launch or from the key.
"""

import random
import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.app import CURSOR
from benchmarks.measuring import bench, machine, verdict
from tests.support import VFTUI, Project
from tests.ui.pseudo_terminal import OnTerminal
from vftui.analysis.results import summary_to_store
from vftui.store import lifecycle
from vftui.store.codec import TIMED_PARTS
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder
from vftui.store.schema import SEARCHABLE_TEXT

ROLLOUTS = 1_000_000


def multiplied(source, target, rollouts, each, seed):
    """A copy of a run of one rollout, with `each` rollouts of each task. Seven in ten are right."""
    shutil.copytree(source, target)
    dice = random.Random(seed)

    def fill(table, count, where="TRUE", **columns):
        names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        db.execute(f"CREATE TEMP TABLE one AS SELECT * FROM {table} WHERE {where} LIMIT 1")
        db.execute(f"DELETE FROM {table} WHERE {where}")
        values = ", ".join(columns.get(name, name) for name in names)
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count})"
        db.execute(f"INSERT INTO {table} {numbers} SELECT {values} FROM n, one")
        db.execute("DROP TABLE one")

    def message(role):
        return f"CAST(printf('{role[0]}%015d', i) AS BLOB)"

    with closing(sqlite3.connect(target / "run.db")) as db, db:
        db.execute("PRAGMA journal_mode=OFF")
        db.create_function("dice", 1, dice.randrange)
        db.create_function(
            "scrambled", 1, lambda i: f"{i * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
        )
        data = "json_set(data, '$.idx', i, '$.prompt', 'What is ' || i || ' + 7?', '$.subject', 'topic' || (i % 57))"
        fill(
            "tasks",
            rollouts // each,
            id="i",
            idx="i",
            ref="i",
            key="scrambled(i)",
            source="scrambled(i)",
            data=data,
            short=data.replace("(data", "(short"),
        )
        db.execute("""INSERT INTO task_fields VALUES ('["subject"]')""")
        fill(
            "rollouts",
            rollouts,
            id="i + 1",
            seq="i + 1",
            task_id=f"i / {each}",
            number=f"i % {each}",
            reward="1.0 * (dice(10) < 7)",
            metrics="""'{"no_answer":0.0,"words":' || dice(900) || '.0}'""",
            started="started + i / 1e3",
            ended="ended + i / 1e3 + dice(9000) / 1e3",
            **{f"{part}_us": "dice(9000000)" for part in TIMED_PARTS},
        )
        db.execute("""UPDATE rollouts SET rewards = '{"correct":' || reward || '}'""")
        fill(
            "traces",
            rollouts,
            rollout_id="i + 1",
            info="json_object('given', '' || dice(4), 'expected', '1')",
        )
        tokens = dict.fromkeys(("input_tokens", "output_tokens"), "dice(900)")
        fill(
            "calls",
            rollouts,
            rollout_id="i + 1",
            reply=message("assistant"),
            cost_usd="dice(900) / 1e6",
            **tokens,
        )
        for number, role in enumerate(("user", "assistant")):
            body = "json_set(body, '$.content', 'Text ' || i || iif(i % 1000, '.', ', with a rare word.'))"
            fill(
                "messages", rollouts, f"body ->> 'role' = '{role}'", id="NULL", hash=message(role), body=body
            )
            fill("nodes", rollouts, f"number = {number}", rollout_id="i + 1", message=message(role))
        db.execute("INSERT INTO search (search) VALUES ('delete-all')")
        db.execute(f"INSERT INTO search (rowid, text) SELECT id, {SEARCHABLE_TEXT} FROM messages")
        db.execute("UPDATE run SET indexed = (SELECT max(id) FROM messages)")
        db.commit()
        with RunReader(RunFolder(target)) as reader:  # As its engine would, on ending.
            summary = summary_to_store(reader)
        db.execute(lifecycle.SET_SUMMARY, (summary,))
    return target


def in_the_app(project, run, rollouts):
    """Seconds to the first mean, and to the answer of a filter and of a sort; and the peak memory in MB."""
    began = time.perf_counter()
    with OnTerminal(project, "browse", run) as terminal:
        terminal.shows(f"{rollouts:,} scored")
        seconds = {"first mean": time.perf_counter() - began}
        if rollouts < ROLLOUTS:  # The filter may keep none of so few.
            return seconds, None
        terminal.shows(CURSOR)
        while psutil.Process(terminal.process.pid).cpu_percent(0.5) > 20:
            terminal.idle(0)
        for what, keys, sign in (
            ("sort", "sjj\r", "time↓"),
            ("filter", "/reward<1 subject=topic7 ", r" [1-9][\d,]{0,4} of "),
        ):
            began = time.perf_counter()
            terminal.type(keys).shows(sign)
            seconds[what] = time.perf_counter() - began
        status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(place, project, one, each):
    def seconds(*arguments):
        return statistics.median(place.measure([VFTUI, *arguments]).seconds for _ in range(3))

    def within_twice(what, small, large):
        verdict(
            what, f"{small:.2f} to {large:.2f} s, {large / small:.2f} times", "2 times", large <= 2 * small
        )

    print(f"{ROLLOUTS // each:,} tasks, {each} rollouts each", flush=True)
    small = multiplied(one, place.new_folder(), 100, each, 0)
    large, other = (multiplied(one, place.new_folder(), ROLLOUTS, each, seed) for seed in (1, 2))
    within_twice("report, from 100 rollouts", seconds("report", small), seconds("report", large))
    for what, arguments in {
        "report --by subject --json, 57 groups": ("report", large, "--by", "subject", "--json"),
        "report --by given": ("report", large, "--by", "given"),
        "report --where 'reward<1'": ("report", large, "--where", "reward<1"),
        "report --where subject:topic7": ("report", large, "--where", "subject:topic7"),
        "report --where rare": ("report", large, "--where", "rare"),
        "report --where cause=wrong": ("report", large, "--where", "cause=wrong"),
        "report --where 'correct!=no_answer'": ("report", large, "--where", "correct!=no_answer"),
        "compare": ("compare", large, other),
    }.items():
        verdict(what, f"{(taken := seconds(*arguments)):.1f} s", "5 s", taken <= 5)
    report = seconds("export", large, "-o", large / "report.html")
    verdict("export -o report.html", f"{report:.1f} s", "10 s", report <= 10)
    (few, _), (many, megabytes) = in_the_app(project, small, 100), in_the_app(project, large, ROLLOUTS)
    within_twice("the app's first mean, from 100 rollouts", few["first mean"], many["first mean"])
    for what in ("sort", "filter"):
        verdict(f"a {what} in the app", f"{many[what]:.1f} s", "5 s", many[what] <= 5)
    verdict("the app's memory", f"{megabytes:.0f} MB", "300 MB", megabytes < 300)
    for run in (large, other):
        shutil.rmtree(run)


if __name__ == "__main__":
    print(machine(), flush=True)
    with bench() as place:
        one = place.new_folder()
        place.measure([VFTUI, "run", *place.vftui_flags(1, 1), "-o", one])
        project = Project(one.parent)
        for each in (1, 4):
            measure(place, project, one, each)
