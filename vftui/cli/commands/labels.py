"""The commands that check scores against a reader's own verdicts: `label`, `review` and `agree`."""

import math
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from vftui.cli.options import AsJson, RunName, Where, positional


def label(
    run: RunName,
    rollout: Annotated[str | None, positional("ID")] = None,
    value: Annotated[str | None, positional("pass|fail|NUMBER|none")] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Add a note, with or without a label.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Read a table with the columns rollout, label and perhaps note."
        ),
    ] = None,
) -> None:
    """Give a rollout your own verdict, or a note.

    A label never replaces a score, and 'none' takes a label back. The run may be live.

    Examples:
      vftui label last 17-0 fail --note "The unit is wrong."
      vftui label last --from sample.csv
    """
    from vftui.analysis.labels.annotating import label_for, note_for, parse_label, rollout_to_annotate
    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.store import annotations
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    if source is not None:
        if rollout is not None or note is not None:
            raise InputError(
                "--from takes the ids, labels and notes from its file. Give only the run with it."
            )
        _label_from(run, source)
        return
    if rollout is None or (value is None and note is None):
        raise InputError("give a run, a rollout and a label or --note, as in: vftui label last 17-0 pass")
    folder = find_run(run)
    with RunReader(folder) as reader:
        row = rollout_to_annotate(reader, rollout)
    labels = [] if value is None else [label_for(row, parse_label(value))]
    annotations.add(folder, labels if note is None else [*labels, note_for(row, note)])
    told = ["no label" if each.value is None else f"the label {each.value}" for each in labels]
    say(f"Rollout {row.name} has {' and '.join(told if note is None else [*told, 'a new note'])}.")


def _label_from(run: str, source: Path) -> None:
    from vftui.analysis.labels.sheets import read_sheet
    from vftui.cli.output import say
    from vftui.core.formatting import count_of
    from vftui.store import annotations
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    folder = find_run(run)
    with RunReader(folder) as reader:
        new, rows = read_sheet(reader, source.expanduser())
    if new:
        annotations.add(folder, new)
    labels = sum(each.kind == "label" for each in new)
    stored = f"{count_of(labels, 'new label')} and {count_of(len(new) - labels, 'new note')}"
    say(f"Stored {stored}, from {count_of(rows, 'filled row')}.")


def review(
    run: RunName = "last",
    size: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--size",
            metavar="N",
            min=1,
            help="The size of the sample. Default: that of the last review, or 50.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="S", help="The seed of the sample. Default: that of the last review, or 0."),
    ] = None,
    target: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the sample as CSV, to fill in elsewhere."),
    ] = None,
) -> None:
    """Label a random sample of rollouts, with the scores hidden.

    It goes on where the last review left off. With no terminal, it prints the sample as CSV. RUN defaults to the
    latest run, and RUN:EVAL takes only some of its evals.

    Examples:
      vftui review last -n 100
      vftui review last -o sample.csv
    """
    from vftui.cli.launch import has_terminal
    from vftui.store.run_folders.lookup import find_run

    if target is None and has_terminal():
        from vftui.cli.launch import tui

        raise typer.Exit(tui.review(find_run(run), size, seed))
    _write_sample(run, size, seed, None if target == Path("-") else target)


def _write_sample(run: str, size: int | None, seed: int | None, target: Path | None) -> None:
    from vftui.analysis.labels.sample import draw
    from vftui.analysis.labels.sheets import sheet_lines
    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.core.files import open_atomic
    from vftui.core.formatting import count_of
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    if target and target.suffix.lower() != ".csv":
        raise InputError("a sample is written as CSV. Give -o a name that ends in .csv.")
    if target and target.exists():
        raise InputError(f"{target} exists, and may hold labels. Remove it, or choose another file for -o.")
    folder = find_run(run)
    ids = draw(folder, size, seed)
    with RunReader(folder) as reader:
        if target is None:
            sys.stdout.buffer.writelines(sheet_lines(reader, ids))
            sys.stdout.flush()
        else:
            try:
                with open_atomic(target) as file:
                    file.writelines(sheet_lines(reader, ids))
            except OSError as error:
                raise InputError(f"cannot write {target}: {error.strerror}.") from None
        command = shlex.join(["vftui", "label", reader.info().address, "--from", str(target or "FILE.csv")])
    say(
        f"The sample has {count_of(len(ids), 'rollout')}. "
        f"Fill in the column 'label' from the top, and then run: {command}"
    )


def agree(
    run: RunName = "last",
    where: Where = "",
    pass_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="A graded score or label of at least X is a pass. Default: as in the run."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well a run's scores agree with your labels.

    After `vftui review`, it also gives the mean corrected for the judge's bias. RUN defaults to the latest run, and
    RUN:EVAL takes only some of its evals.

    Examples:
      vftui agree
      vftui agree judged --pass-threshold 0.5
    """
    from vftui.analysis.labels.agreement import agreement
    from vftui.cli.output import print_json, say
    from vftui.cli.output.agreement import print_agreement
    from vftui.core.errors import InputError
    from vftui.store.filtering.filters import parse
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    if not math.isfinite(pass_threshold or 0):
        raise InputError("--pass-threshold takes a number, such as 0.5.")
    with RunReader(find_run(run)) as reader:
        found = agreement(reader, parse(where), pass_threshold)
    if as_json:
        print_json(found.to_json())
    elif found.labels or where:
        print_agreement(found)
    else:
        address = shlex.quote(found.run.address)
        say(f"{found.run.address} has no labels yet. Label a random sample with: vftui review {address}")
