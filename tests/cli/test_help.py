"""`--help` lists the commands by job, and each command's help has examples that parse."""

import re
import shlex
from itertools import takewhile

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from vftui.cli.main import build_app
from vftui.config.evals.grid import expand
from vftui.config.reading.aliases import normalise
from vftui.config.reading.file import ConfigFile
from vftui.config.reading.flags import parse_arguments
from vftui.store.filtering.filters import parse

COMMANDS = get_command(build_app()).commands


def help_of(*command):
    return CliRunner().invoke(build_app(), [*command, "--help"], terminal_width=78).stdout


def section(text, heading):
    return text.split(f"\n{heading}:\n")[1].split("\n\n")[0].splitlines()


def test_every_command_is_under_one_job_with_its_whole_summary_on_one_line():
    text = help_of()
    jobs = re.findall(r"^(\w.*):$", text, re.MULTILINE)[1:]  # The options come first.
    assert len(set(jobs)) == len(jobs) > 4
    rows = [line.split(maxsplit=1) for job in jobs for line in section(text, job)]
    assert sorted(name for name, _ in rows) == sorted(COMMANDS)
    assert [summary for _, summary in rows if not re.fullmatch(r"[A-Z].*[^.]\.", summary)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_s_help_fits_80_columns_and_shows_no_python_types(name):
    text = help_of(name)
    assert text.startswith("Usage:")
    assert [line for line in text.splitlines() if len(line) > 80] == []
    assert "str>" not in text and "[str]" not in text
    assert ("RUN is a run's folder" in text) == ("RUN" in text.splitlines()[0])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_s_help_has_examples_that_parse(name):
    examples = section(help_of(name), "Examples")
    assert examples
    for example in examples:
        program, command, *words = takewhile(lambda word: word != ">", shlex.split(example))
        assert (program, command) == ("vftui", name)
        given = COMMANDS[name].make_context(name, words).params
        parse(given.get("where") or "")
        # What typer does not know, it passes on as config keys.
        overrides = normalise(parse_arguments(list(given.get("arguments") or ())).overrides)
        config = ConfigFile(table={"model": "m", "taskset": {"id": "arithmetic"}})
        assert expand([(config, overrides)]), example


def test_help_is_also_given_as_a_word_and_after_a_command_of_ctl(project):
    assert "Read the results:" in project.vftui("help").stdout
    assert project.vftui("help", "run").stdout.startswith("Usage: vftui run ")
    assert "say ID TEXT" in project.vftui("ctl", "say", "--help").stdout
