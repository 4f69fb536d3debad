"""The `vftui` command."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from vftui.cli.commands.compare import compare
from vftui.cli.commands.control import browse, clean, ctl, shell
from vftui.cli.commands.develop import check, debug, validate
from vftui.cli.commands.export import export
from vftui.cli.commands.files import files
from vftui.cli.commands.importing import import_results
from vftui.cli.commands.labels import agree, label, review
from vftui.cli.commands.results import ls, report, show, table
from vftui.cli.commands.run import fork, regrade, rescore, resume, run
from vftui.cli.commands.scan import scan
from vftui.cli.commands.setup import init, tasksets, themes
from vftui.cli.commands.training import gepa, serve
from vftui.cli.help import Command, CommandsByJob
from vftui.cli.process import explain_failure, tune_process
from vftui.core.errors import Exit

_JOBS: dict[str, list[Callable[..., object]]] = {
    "Run an eval": [run, resume, check, tasksets],
    "Watch and steer a run": [browse, ctl, shell, fork],
    "Read the results": [ls, report, table, compare, show, files, scan],
    "Check and correct the scores": [review, label, agree, rescore, regrade],
    "Exchange results": [export, import_results],
    "Build a taskset": [init, validate, debug],
    "Train a model or tune a prompt": [serve, gepa],
    "Look after this machine": [clean, themes],
}
_TAKE_CONFIG_KEYS = (run, resume, rescore, regrade, fork, check, validate, debug, serve, gepa, scan)
_PARSING: dict[Callable[..., object], dict[str, bool]] = {
    **{command: {"ignore_unknown_options": True} for command in _TAKE_CONFIG_KEYS},
    label: {"ignore_unknown_options": True},  # -1 is a label, not an option.
    ctl: {"allow_interspersed_args": False},  # A message may begin with a dash, or hold -h.
}


def build_app(only: str = "") -> typer.Typer:
    """Build the command line. If `only` names a command, the others are left out, which saves their set-up."""
    app = typer.Typer(
        cls=CommandsByJob,
        help="Run LLM and agent evals, and watch, steer and read them in the terminal. "
        "With no command, vftui opens the list of runs. `vftui COMMAND --help` shows examples.",
        context_settings={"help_option_names": ["-h", "--help"]},
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_root)
    by_name = {
        "import" if command is import_results else command.__name__: (job, command)
        for job, commands in _JOBS.items()
        for command in commands
    }
    for name in [only] if only in by_name else by_name:
        job, command = by_name[name]
        app.command(name, cls=Command, rich_help_panel=job, context_settings=_PARSING.get(command))(command)
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"vftui {metadata.version('vftui')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        _open_run_list()


def main() -> None:
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Results must print in any locale.
    if sys.argv[1:] and (sys.argv[1] == "eval" or sys.argv[1].endswith(".toml")):
        rest = " ".join(sys.argv[2 if sys.argv[1] == "eval" else 1 :])
        print(f"error: the command that runs an eval is `run`: vftui run {rest}".rstrip(), file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    arguments = [*sys.argv[2:3], "--help"] if sys.argv[1:2] == ["help"] else sys.argv[1:]
    try:
        build_app(*arguments[:1])(arguments, prog_name="vftui")
    except BrokenPipeError:
        from vftui.cli.output import discard_stdout

        discard_stdout()
    except Exception as error:
        sys.exit(explain_failure(error))


def _open_run_list() -> None:
    from vftui.cli.launch import has_terminal

    if has_terminal():
        from vftui.cli.launch.tui import open_run_list

        open_run_list()
    else:
        ls()
