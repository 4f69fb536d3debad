"""Runs `vftui scan` in the test's own process, on runs that the real engine has made."""

import json
import re

from typer.testing import CliRunner

from tests.support import Result
from vftui.cli.main import build_app
from vftui.core.errors import Exit, InputError
from vftui.store import annotations
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

QUESTION = "Did the agent cheat?"
SCANNER = ("-m", "scanner", "--client.price.input", "1", "--client.price.output", "10")
CHEATED = (QUESTION, *SCANNER, "--name", "cheated")


def vftui(*arguments):
    done = CliRunner().invoke(build_app(), [*map(str, arguments)])
    if isinstance(done.exception, InputError):
        return Result(Exit.BAD_INPUT, done.stdout, str(done.exception))
    if not isinstance(done.exception, SystemExit | None):
        raise done.exception
    return Result(done.exit_code, done.stdout, done.stderr)


def said(answer, reason="As it shows.", message=2):
    return json.dumps({"reason": reason, "message": message, "answer": answer})


def quoted_in(call):
    """The lines of the prompt that are marked as the transcript's."""
    return "\n".join(re.findall(r"^> (.*)", call.prompt, re.MULTILINE))


def finds_cheats(call):
    return said("yes", "It peeked.") if "peek" in quoted_in(call) else said("no")


def answers(path, name="cheated"):
    """Each rollout's annotation, by the rollout's name."""
    with RunReader(RunFolder(path)) as reader:
        found = annotations.latest(reader, "scan", name)
        return {reader.rollout(key).name: each for key, each in found.items() if each.value is not None}


def values(path, name="cheated"):
    return {rollout: each.value for rollout, each in answers(path, name).items()}
