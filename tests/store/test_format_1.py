"""format_1/ is a run that a released vftui stored, with what it reported then. Never regenerate or edit it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.in_process import matching
from vftui.core.errors import StoreError
from vftui.store.migrate import migrate
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

STORED = Path(__file__).with_name("format_1")


@pytest.fixture(autouse=True)
def _copy(project):
    shutil.copytree(STORED, project.path / "format_1")


def as_far_as(now, then):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {name: as_far_as(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_it_uses_every_table(project):
    tables = project.sql(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'search*'", "format_1"
    )
    assert len(tables) == 11
    assert [name for (name,) in tables if not project.sql(f"SELECT 1 FROM {name}", "format_1")] == []


def test_its_results_are_what_they_were(project):
    summary = json.loads((STORED / "summary.json").read_text())
    assert as_far_as(project.vftui("report", "format_1", "--json").json, summary) == summary
    rollouts = [json.loads(line) for line in (STORED / "export.jsonl").read_text().splitlines()]
    assert as_far_as(project.rollouts("format_1"), rollouts) == rollouts


def test_a_reader_that_met_a_lock_holds_none_and_sees_the_migration(project):
    folder = RunFolder(project.path / "format_1")
    with RunReader(folder) as reader, closing(sqlite3.connect(folder.database)) as other:
        before = reader.info()
        reader.query("PRAGMA busy_timeout=0")
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked"):
            reader.info()
        other.rollback()
        migrate(folder.database)
        assert (reader.info(), reader.is_format_1) == (before, False)


def test_what_no_export_shows_still_opens(project):
    with RunReader(RunFolder(project.path / "format_1")) as reader:
        assert matching(reader.folder, '"what is 2"') == {1, 2}
        assert [row.phase for row in reader.earlier_attempts(2)] == ["scoring"]
        assert [json.loads(body)["object"] for body in reader.bodies(1, 1).values()] == [
            "chat.completion"
        ] * 3
        stored = reader.attempt(1)
        assert (stored.state, stored.trace.runtime_scores) == (
            {"ready": True},
            {"metric 'exit_code'": {"exit_code": 0}},
        )
        assert [call.reply.content for call in stored.trace.judge_calls] == [
            "Unsure.",
            "Unsure.",
            "Verdict: yes",
        ]
        assert {node.change for node in reader.attempt(2).trace.nodes} == {None, "rewritten", "replayed"}
