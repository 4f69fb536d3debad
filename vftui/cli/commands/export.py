"""The `export` command."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vftui.cli.options import RunName, Where

if TYPE_CHECKING:
    from vftui.store.filtering.filters import Filter
    from vftui.store.reader import RunReader

_BY_SUFFIX = {"csv": "csv", "parquet": "parquet", "html": "html", "htm": "html", "eval": "inspect"}
_OTHER_FORMATS = (
    "arrow", "feather", "avro", "orc", "pkl", "pickle", "db", "sqlite", "sql", "xlsx",
    "xls", "ods", "tsv", "md", "markdown", "pdf", "docx", "xml", "yaml", "yml", "toml", "gz",
    "tgz", "zip", "tar", "zst", "bz2", "xz",
)  # fmt: skip


def export(
    run: RunName = "last",
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="jsonl, csv, parquet, html, inspect, atif, train or verifiers. "
            "Default: what the file's name implies, or else jsonl.",
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write to this file instead of stdout. For atif and inspect, it may be a FOLDER/.",
        ),
    ] = None,
    where: Where = "",
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="In an HTML report, also split the results by this field."),
    ] = None,
) -> None:
    """Write a run as an HTML report, a table or another tool's log.

    RUN defaults to the latest run, and RUN:EVAL takes only some of its evals.

    Examples:
      vftui export -o report.html
      vftui export pick --where is:failed -o wrong.csv
      vftui export pick --format inspect -o logs/
    """
    from vftui.analysis.export.records import FORMATS, atif_files
    from vftui.analysis.report import report_page
    from vftui.cli.output import say
    from vftui.compat.traces import trace_lines
    from vftui.core.errors import InputError, did_you_mean
    from vftui.core.formatting import count_of
    from vftui.core.text import to_json_text
    from vftui.store.filtering import filters
    from vftui.store.filtering.fields import Fields
    from vftui.store.reader import RunReader
    from vftui.store.run_folders.lookup import find_run

    formats = FORMATS | {"verifiers": trace_lines}
    form = _format_for(target, form)
    if form not in (known := [*formats, "html", "inspect"]):
        raise InputError(f"there is no format '{form}'.{did_you_mean(form, known)} Use: {', '.join(known)}.")
    if by is not None and form != "html":
        raise InputError("--by is for an HTML report. Add -o report.html, or use `vftui report --by`.")
    if form == "parquet" and target in (None, "-") and sys.stdout.isatty():
        raise InputError("Parquet is not text. Name a file with -o, such as -o rollouts.parquet.")
    folder, output = find_run(run), None if target is None else Path(target)
    if output is not None and Path(os.path.realpath(output)) in _files_of(folder.path.resolve()):
        raise InputError(f"{output} is part of the run. Choose another file for -o.")
    with RunReader(folder.only(())) as whole:
        configs = to_json_text([each.config for each in whole.info().evals])
    if output is not None and to_json_text(os.path.realpath(output)) in configs:
        raise InputError(f"{output} is a file that the run reads. Choose another file for -o.")
    with RunReader(folder) as reader:
        wanted = filters.parse(where)
        by_trace = form in ("csv", "parquet", "atif") and bool(reader.info().roles)
        chosen = filters.select(Fields(reader, reader.info()), wanted)
        try:
            if form == "inspect":
                _export_inspect(reader, wanted, target)
                return
            chunks = (
                [report_page(reader, wanted, by).encode()]
                if form == "html"
                else formats[form](reader, chosen)
            )
            if output is None or str(output) == "-":
                sys.stdout.buffer.writelines(chunks)
                sys.stdout.flush()
                return
            if form == "atif" and (output.is_dir() or str(target).endswith("/")):
                records = 0
                for name, data in atif_files(reader, chosen):
                    (output / name).parent.mkdir(parents=True, exist_ok=True)
                    _write_file(output / name, [data])
                    records += name.endswith(".json")
            else:
                # A table has one chunk more, for its header or its footer.
                records = _write_file(output, chunks) - (form in ("csv", "parquet"))
        except BrokenPipeError:
            sys.exit(0)  # The reader has seen enough, as `head` does.
        except OSError as error:
            raise InputError(f"cannot write {output or 'the output'}: {error.strerror}.") from None
    unit = "sample" if form == "train" else "trace" if by_trace else "rollout"
    written = "a report" if form == "html" else count_of(records, unit)
    say(f"Wrote {written} to {target}, as {form}.")


def _export_inspect(reader: "RunReader", where: "Filter | None", target: str | None) -> None:
    """Write the run as Inspect logs. A log holds one eval, so several need a folder."""
    from vftui.analysis.export.inspect.logs import EvalLog, write_folder
    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.core.files import open_atomic
    from vftui.core.formatting import count_of

    if target is not None and (target.endswith("/") or Path(target).is_dir()):
        logs, samples = write_folder(reader, where, Path(target))
        say(f"Wrote {count_of(samples, 'rollout')} to {target}, as {count_of(logs, 'Inspect log')}.")
    elif (count := len(reader.info().evals)) > 1:
        raise InputError(
            f"an Inspect log holds one eval, and this run has {count}. "
            "Name a folder, as in -o logs/, or one eval, as in RUN:EVAL."
        )
    elif target is None or target == "-":
        EvalLog(reader, where).write_json(sys.stdout.buffer)
        sys.stdout.flush()
    elif not target.endswith((".eval", ".json")):
        raise InputError(f"Inspect would not read {target}. Name the file .eval or .json, or name a FOLDER/.")
    else:
        log = EvalLog(reader, where)
        with open_atomic(Path(target)) as file:
            samples = log.write_zip(file) if target.endswith(".eval") else log.write_json(file)
        say(f"Wrote {count_of(samples, 'rollout')} to {target}, as an Inspect log.")


def _format_for(target: str | None, named: str | None) -> str:
    """Choose the format. Raises InputError if the file's name promises another one."""
    from vftui.core.errors import InputError

    is_file = target is not None and not target.endswith("/") and not Path(target).is_dir()
    suffix = Path(target or "").suffix.lower().removeprefix(".") if is_file else ""
    if suffix in _OTHER_FORMATS or (suffix == "json" and named is None):
        raise InputError(
            f"export does not write .{suffix} files. Name the file .jsonl for JSON Lines, .csv, .parquet, "
            ".html or .eval. --format atif, train and verifiers are JSON Lines too."
        )
    promised = _BY_SUFFIX.get(suffix)
    if named and promised and named != promised and {named, promised} & {"parquet", "html", "inspect"}:
        raise InputError(f"a .{suffix} file cannot hold --format {named}. Give the file another name.")
    return named if named is not None else promised or "jsonl"


def _files_of(run: Path) -> list[Path]:
    from vftui.store.run_folders.catalog import own_files
    from vftui.store.run_folders.folder import RunFolder

    return own_files(RunFolder(run))


def _write_file(path: Path, chunks: Iterable[bytes]) -> int:
    """Write the chunks, and return their number."""
    from vftui.core.files import open_atomic

    with open_atomic(path) as file:
        return sum(1 for _ in map(file.write, chunks))
