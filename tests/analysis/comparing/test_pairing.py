"""Which tasks of two runs are the same, through real runs and stored ones."""

import json
import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.in_process import run_in_process
from tests.support import strict_json
from tests.tasksets.test_benchmarks import LAYOUTS, load
from vftui.analysis.comparing.comparison import compare_runs
from vftui.analysis.comparing.pairing import differences, read_tasks
from vftui.core.errors import InputError
from vftui.engine.plan.task_cache import entry_of
from vftui.store.filtering.filters import parse
from vftui.store.reader import RunReader

ANIMALS = ["ant", "bee", "cat", "dog"]
ROWS = [
    {"question": f"Which is the {name}?", "options": ANIMALS, "answer": "ABCD"[n], "hint": "Look."}
    for n, name in enumerate(ANIMALS)
]
PYTHON = {"taskset": {"id": "mine.py"}}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def forget_sources(folder):
    """Leave the run as a migration from format 1 does."""
    with closing(sqlite3.connect(folder.database)) as connection, connection:
        connection.execute("UPDATE tasks SET source = NULL")


def paired(a, b):
    """The rule, and the name in A and in B of each task that is in both."""
    with RunReader(a) as first, RunReader(b) as second:
        tasks = compare_runs(first, second).tasks
        return tasks.a.rule, sorted(
            f"{each.a.task_ref}={each.b.task_ref}" for each in tasks if each.a and each.b
        )


async def test_a_row_is_the_same_task_however_it_is_asked(tmp_path, endpoint):
    async def run(rows=ROWS, **keys):
        table = {"id": "dataset", "path": write(tmp_path / "q.jsonl", rows), "choices_field": "options"}
        wording = {} if "prompt_template" in keys else {"prompt_field": "question"}
        return (await run_in_process(tmp_path, endpoint, taskset=table | wording | keys)).folder

    endpoint.script = "Answer: A"
    plain = await run()
    backwards = [row | {"level": 3} for row in reversed(ROWS)]
    primed = await run(
        backwards, system_prompt="Be brief.", fewshot={"n": 1, "path": str(tmp_path / "q.jsonl")}
    )
    reworded = await run(backwards, prompt_template="Q: {question}\n{choices}", shuffle_choices=True)
    hinted = await run(backwards, prompt_template="{hint} {question}")
    others = [row | {"question": row["question"].replace("the", "no")} for row in ROWS]
    other_rows, other_reworded = await run(others), await run(others, prompt_template="Q: {question}")
    crossed = ["0=3", "1=2", "2=1", "3=0"]
    assert paired(plain, primed) == paired(plain, reworded) == ("source", crossed)
    assert paired(plain, hinted) == ("data", crossed)
    assert paired(plain, other_rows)[1] == paired(plain, other_reworded)[1] == []
    forget_sources(plain)
    assert (paired(plain, primed), paired(plain, reworded)) == (("prompt", crossed), ("data", crossed))
    assert paired(plain, other_rows)[1] == paired(plain, other_reworded)[1] == []


async def test_sums_pair_across_system_prompts_and_never_across_seeds(tmp_path, endpoint):
    a, polite, other = [
        (await run_in_process(tmp_path, endpoint, num_tasks=8, taskset={"id": "arithmetic", **keys})).folder
        for keys in ({}, {"system_prompt": "Please."}, {"seed": 1})
    ]
    same = [f"{n}={n}" for n in range(8)]
    assert (paired(a, polite), paired(a, other)[1]) == (("source", same), [])
    forget_sources(a)
    assert (paired(a, polite), paired(a, other)[1]) == (("prompt", same), [])


def sources(name, path, *flags):
    return [entry_of(task).source for task in load(name, "--taskset.path", path, *flags)[1]]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout[0])
def test_a_benchmarks_source_outlasts_its_wording(tmp_path, layout):
    name, file, content, *_ = layout
    (path := tmp_path / file).write_text(content if isinstance(content, str) else json.dumps(content))
    config, usual = load(name, "--taskset.path", path)[0], sources(name, path)
    flags = ["--taskset.prompt_template", f"Now: {config.prompt_template}", "--taskset.system_prompt", "Hi"]
    flags += ["--taskset.shuffle_choices", "true", "--taskset.choices_seed", 5] * bool(config.choices_field)
    assert sources(name, path, *flags) == usual and len(set(usual)) == len(usual)


def test_bbhs_examples_are_no_part_of_its_source(tmp_path):
    for folder in ("bbh", "cot-prompts"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bbh/navigate.json").write_text('{"examples": [{"input": "Go?", "target": "No"}]}')
    (tmp_path / "cot-prompts/navigate.txt").write_text("Q: Stay?\nA: Yes.")
    assert sources("bbh", tmp_path) == sources("bbh", tmp_path, "--taskset.prompt_template", "{input}")


def test_the_same_cells_in_other_columns_are_another_row(tmp_path):
    path = write(tmp_path / "q.jsonl", [{"a": 1, "b": 2, "answer": -1}, {"a": 2, "b": 1, "answer": 1}])
    first, second = sources("dataset", path, "--taskset.prompt_template", "What is {a} - {b}?")
    assert first != second
    assert sources("dataset", path, "--taskset.prompt_template", "Take {b} from {a}.") == [first, second]


def spelled(n):
    return ANIMALS[n] * 2


@pytest.mark.parametrize(
    ("ours", "theirs", "rule"),
    [
        (
            lambda n: {"prompt": f"Spell {spelled(n)}"},
            lambda n: {"prompt": f"{spelled(n)}: say it"},
            "position",
        ),
        (
            lambda n: {"prompt": f"{n + 5} squared", "answer": (n + 5) ** 2},
            lambda n: {"prompt": f"{'I' * (n + 5)} times itself", "answer": (n + 5) ** 2},
            "position",
        ),
        (
            lambda n: {"prompt": f"Spell {spelled(n)}", "word": spelled(n)},
            lambda n: {"prompt": f"{spelled(n)}?", "word": spelled(n)},
            "data",
        ),
        (
            lambda n: {"prompt": f"Is {spelled(n)} short?", "answer": "yes", "id": f"row-{n}"},
            lambda n: {"prompt": f"Is {ANIMALS[n]} short?", "answer": "yes", "id": f"row-{n}"},
            None,
        ),
        (lambda n: {"prompt": f"Riddle {n}", "id": n}, lambda n: {"prompt": f"Sum {n}", "id": n}, None),
        (
            lambda n: {"prompt": f"Double {n + 5}", "x": n + 5, "answer": 2 * n + 10},
            lambda n: {"prompt": f"Negate {n + 5}", "x": n + 5, "answer": -n - 5},
            None,
        ),
    ],
    ids=["same words", "same answers", "quoted field", "other words", "only numbered", "other answers"],
)
def test_a_taskset_that_rewords_its_own_prompts_pairs_only_on_evidence(stored, vftui, ours, theirs, rule):
    for name, data in (("a", ours), ("b", theirs)):
        stored(name, [(data(n), [1]) for n in range(4)], settings=PYTHON)
    if rule is None:
        with pytest.raises(
            InputError, match=r"no task is in both runs: their tasks' data differs.*--pair-by"
        ):
            vftui("compare", "a", "b")
        return
    found = strict_json(vftui("compare", "a", "b", "--json"))
    assert (found["pairing"]["rule"], found["counts"]["paired"]) == (rule, 4)
    assert "not by their source" in found["warnings"][0]


def test_many_evals_get_one_rule_whatever_the_filter(stored):
    folders = [
        stored(
            f"r{at}", [({"prompt": f"{start} {spelled(n)}"}, [at // 2]) for n in range(4)], settings=PYTHON
        )
        for at, start in enumerate(["Spell", "Spell", "Write"])
    ]
    with ExitStack() as stack:
        readers = [stack.enter_context(RunReader(folder)) for folder in folders]
        for where, count in (("", 4), ("task=2", 1)):
            a, b, c = read_tasks(readers, parse(where))
            assert (differences(a, b), differences(a, c), c.rule) == ({0: count}, {1: count}, "position")


def test_rows_that_ask_the_same_are_told_apart_by_their_other_columns(stored):
    folders = [stored(name, [({"repo": repo}, [1]) for repo in "xy"]) for name in "ab"]
    for folder in folders:
        with closing(sqlite3.connect(folder.database)) as connection, connection:
            connection.execute("UPDATE tasks SET source = 'one'")
    assert paired(*folders) == ("key", ["0=0", "1=1"])


def test_pair_by_pools_repeats_and_never_pairs_missing_values(stored, vftui):
    stored(
        "a", [({"prompt": f"a{n}", "id": id_}, [n % 2]) for n, id_ in enumerate([7, "x,y", "x,y", None, ""])]
    )
    stored("b", [({"prompt": f"b{n}", "id": id_}, [1]) for n, id_ in enumerate(["x,y", "7", None])])
    found = strict_json(vftui("compare", "a", "b", "--pair-by", "id", "--json"))
    assert [task["difference"] for task in found["tasks"]] == [1, 0.5, None, None, None]
    assert (found["pairing"], found["counts"]["only_a"]) == ({"rule": "field", "field": "id"}, 2)
    assert found["warnings"][1:] == [
        "A has 2 tasks with no 'id' to pair by.",
        "A has 1 repeat of 'id'. Tasks that share one count as one.",
        "B has 1 task with no 'id' to pair by.",
    ]
    for field, said in (
        ("idd", "Did you mean 'id"),
        ("reward", "of the tasks"),
        ("prompt", "share no value"),
    ):
        with pytest.raises(InputError, match=said):
            vftui("compare", "a", "b", "--pair-by", field)


async def run_of(tmp_path, endpoint, rows, **keys):
    table = {"id": "dataset", "path": write(tmp_path / "q.jsonl", rows), "prompt_field": "question"}
    return (await run_in_process(tmp_path, endpoint, taskset=table | keys)).folder


async def test_rows_that_ask_the_same_stay_apart_under_another_prompt(tmp_path, endpoint):
    endpoint.script = "It is fixed."
    rows = [{"question": "Fix the bug.", "repo": f"repo-{name}", "answer": "fixed"} for name in ANIMALS]
    a, b = (
        await run_of(tmp_path, endpoint, rows),
        await run_of(tmp_path, endpoint, rows[::-1], system_prompt="Hi."),
    )
    assert paired(a, b)[1] == ["0=3", "1=2", "2=1", "3=0"]


async def test_a_corrected_answer_is_named_as_the_cause_of_a_loss(tmp_path, endpoint):
    endpoint.script = "The answer is 7."
    a, b = [
        await run_of(tmp_path, endpoint, [{"question": "How many?", "answer": answer}]) for answer in (7, 8)
    ]
    with RunReader(a) as first, RunReader(b) as second:
        [warning] = compare_runs(first, second).warnings
    assert "the expected answer has changed for at least 1 task" in warning
