"""The `files` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vftui.cli.options import AsJson, RunName, positional

if TYPE_CHECKING:
    from vftui.analysis.files.writing import Written
    from vftui.core.text import Json
    from vftui.store.files import KeptFile


def files(
    run: RunName,
    rollout: Annotated[str, positional("ID")],
    target: Annotated[
        str | None,
        typer.Option("-o", "--output-dir", metavar="DIR", help="Write the files into this folder."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the files that a rollout kept, or write them out.

    Examples:
      vftui files last 17-0
      vftui files last 17-0 -o made
    """
    from vftui.analysis.files.present import why_none
    from vftui.analysis.files.writing import write_files
    from vftui.cli.output import print_json, say
    from vftui.core.errors import Exit, InputError
    from vftui.store.files import of_attempt
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    if target == "":
        raise InputError("-o needs the name of a folder.")
    written = None
    with RunReader(find_run(run)) as reader:
        row = reader.rollout_named(rollout)
        kept = of_attempt(reader, row.id, row.attempt)
        by_trace = any(file.trace for file in kept)
        if not kept:
            say(why_none(reader.info().only(row.eval_id), row))
        elif target is not None:
            written = write_files(reader, kept, Path(target), by_trace)
    if as_json:
        print_json(_as_json(kept, written))
    elif kept and target is None:
        _print_list(kept, by_trace)
    if written:
        _report(kept, written, str(target))
        if written.failed:
            raise typer.Exit(Exit.BAD_INPUT)


def _as_json(kept: "list[KeptFile]", written: "Written | None") -> "list[Json]":
    problems, done = (written.unsafe | written.failed, set(written.files)) if written else ({}, set())
    return [
        {
            "path": file.name,
            "trace": file.trace,
            "change": file.change,
            "kind": file.kind,
            "size": file.size,
            "kept": file.content is not None,
            "note": file.note,
            **({"written": file in done, "problem": problems.get(file)} if written else {}),
        }
        for file in kept
    ]


def _print_list(kept: "list[KeptFile]", by_trace: bool) -> None:
    from vftui.analysis.files.present import in_reading_order, size_of, word_for
    from vftui.cli.output import print_table

    rows = [["trace", "change", "size", "path"]]
    for file in in_reading_order(kept):
        # Not a column of its own, which one long path would push off the screen.
        note = f"  ({file.note})" if file.note else ""
        rows.append([str(file.trace), word_for(file), size_of(file), file.name + note])
    print_table([row[not by_trace :] for row in rows], numeric=[1 + by_trace])


def _report(kept: "list[KeptFile]", written: "Written", target: str) -> None:
    from vftui.cli.output import say
    from vftui.core.formatting import count_of

    for file, why in (written.unsafe | written.failed).items():
        say(f"Not written: {file.name}: {why}.")
    left_out, deleted = sum(file.is_left_out for file in kept), sum(file.mode is None for file in kept)
    others = [f"{count:,} {word}" for count, word in ((deleted, "deleted"), (left_out, "left out")) if count]
    rest = f" Without -o, the list also shows {' and '.join(others)}." if others else ""
    say(f"Wrote {count_of(len(written.files), 'file')} to {target}.{rest}")
    if written.failed:
        say(
            f"error: {count_of(len(written.failed), 'file')} could not be written. Name a new folder with -o."
        )
