"""Lays out `--help`: the commands under a heading for each job, and each command's examples.

typer groups commands only when rich draws the help, and `vftui --help` should not wait for rich to load.
"""

import inspect
import re
from itertools import groupby
from typing import Any

from typer.core import TyperCommand, TyperGroup

_ABOUT_RUN = (
    "RUN is a run's folder, its name, the start or end of its id, or 'last' for the latest run. "
    "`vftui ls` lists the runs."
)
_ABOUT_ID = "ID names a rollout: 17-0 is the first rollout of task 17."
_ABOUT_TARGET = "CONFIG is a TOML file, and TASKSET is a taskset's name or its .py file."
_ARGUMENTS = {"RUN": _ABOUT_RUN, "ID": _ABOUT_ID, "CONFIG|TASKSET": _ABOUT_TARGET}


class Command(TyperCommand):
    """A command whose docstring has a summary line, perhaps more paragraphs, and then `Examples:`."""

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.help or "").partition("\n\nExamples:\n")[0]

    @property
    def examples(self) -> list[str]:
        lines = inspect.cleandoc(self.help or "").partition("\n\nExamples:\n")[2]
        return [line.strip() for line in lines.splitlines()]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        usage = re.findall(r"[A-Z|]+", " ".join(self.collect_usage_pieces(ctx)))
        arguments = " ".join(about for name, about in _ARGUMENTS.items() if name in usage)
        summary, _, rest = self.description.partition("\n\n")
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text("\n\n".join(filter(None, [summary, arguments, rest])))
        with formatter.section("Examples"):
            # They are never wrapped, so that they can be copied.
            formatter.write("".join(f"  {line}\n" for line in self.examples))


class CommandsByJob(TyperGroup):
    """Lists the commands under the headings that they were registered with."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands = [(name, each) for name, each in self.commands.items() if isinstance(each, Command)]
        width = max(len(name) for name, _ in commands)
        for job, members in groupby(commands, lambda named: named[1].rich_help_panel):
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(width), each.description.partition("\n")[0]) for name, each in members]
                )
