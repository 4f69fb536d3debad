"""The commands for getting started: `init`, `tasksets` and `themes`."""

import contextlib
import importlib.util
import re
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from vftui.cli.options import AsJson, positional

_NAME = re.compile(r"[^\W\d_][\w-]{0,63}")

_CONFIG = """\
# A small model on your own CPU, with no key. Its first run downloads it.
# It needs vftui's 'local' extra. Run pip install '.[local]' in vftui's source folder, or
# pip install 'WHEEL[local]' with the file that you installed vftui from.
model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
num_rollouts = 2
max_concurrent = 4

# A hosted model needs no extra. Name its provider, such as "openai/...", "anthropic/..." or "ollama/...".
# For any other endpoint, give the model's own name and:
# [client]
# base_url = "http://127.0.0.1:8000/v1"
# api_key_var = "MY_KEY"

[sampling]
max_tokens = 1024

[taskset]
id = "{module}.py"
instruction = "Answer with the city's name alone."
"""

_WITHOUT_THE_EXTRA = """\
The config's model runs on your CPU. That needs vftui's 'local' extra, which is
not installed. Either install it, from vftui's source folder or its wheel:

  pip install '.[local]'    # or 'WHEEL[local]'
  {command}

or name another model, such as openai/..., anthropic/... or ollama/...:

  {command} -m MODEL"""

_ON_AN_INTEL_MAC = """\
The config's model needs mistralrs, which has no build for an Intel Mac.
Name another model, such as openai/..., anthropic/... or ollama/...:

  {command} -m MODEL"""

_TASKSET = '''\
"""Asks for capital cities. Put your own tasks and reward in their place."""

import vftui as vf

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi", "Australia": "Canberra"}


class Settings(vf.TasksetConfig):
    """The keys of [taskset] in config.toml."""

    instruction: str = ""


class Question(vf.TaskData):
    answer: str


class CapitalTask(vf.Task[Question]):
    @vf.reward
    async def correct(self, trace: vf.Trace) -> float:
        return float(self.data.answer.lower() in trace.last_reply.lower())

    @vf.metric
    async def words(self, trace: vf.Trace) -> float:
        """A metric is recorded, but is no part of the reward."""
        return len(trace.last_reply.split())


class Capitals(vf.Taskset[CapitalTask, Settings]):
    def load(self):
        for idx, (country, city) in enumerate(CAPITALS.items()):
            prompt = f"What is the capital of {country}? {self.config.instruction}"
            yield CapitalTask(Question(idx=idx, name=country, prompt=prompt, answer=city), self.config.task)
'''


def init(name: Annotated[str, positional("NAME")]) -> None:
    """Write a small taskset and its config, to start your own from.

    It writes both files in the folder NAME, and never overwrites a file.

    Examples:
      vftui init my_eval
    """
    from vftui.core.errors import InputError
    from vftui.core.text import clean

    folder = Path(name)
    if not _NAME.fullmatch(folder.name):
        raise InputError(
            f"'{name}' cannot name a taskset. Use up to 64 letters, digits, - and _, with a letter first."
        )
    module = folder.name.replace("-", "_")
    config, taskset = folder / "config.toml", folder / f"{module}.py"
    try:
        _write_all_or_none(folder, {taskset: _TASKSET, config: _CONFIG.format(module=module)})
    except FileExistsError as error:
        raise InputError(
            f"{error.filename} already exists, so nothing was written. Choose another name."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}.") from None
    command = f"vftui run {shlex.quote(str(config))}"
    print(clean(f"Wrote {taskset} and {config}.\n"))
    if importlib.util.find_spec("mistralrs"):
        print(clean(f"Run them with a small model on your CPU:\n\n  {command}"))
    else:
        from vftui.clients.local import runner_is_unavailable

        advice = _ON_AN_INTEL_MAC if runner_is_unavailable() else _WITHOUT_THE_EXTRA
        print(clean(advice.format(command=command)))


def _write_all_or_none(folder: Path, files: dict[Path, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                undo.callback(path.unlink)
                file.write(text)
        undo.pop_all()


def tasksets(
    words: Annotated[list[str] | None, positional("inspect [WORD | FILE.py]")] = None,
    venv: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="With inspect, list the tasks of this environment."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the benchmarks and other tasksets that run by name.

    `vftui tasksets inspect` lists the tasks of inspect-evals instead. Add a WORD to see only those that mention it,
    or a FILE.py to see the Inspect tasks in that file.

    Examples:
      vftui tasksets
      vftui tasksets inspect math
    """
    from dataclasses import asdict

    from vftui.cli.output import print_json, print_table, say
    from vftui.core.errors import InputError
    from vftui.plugins.listing import list_tasksets

    if words and words[0] == "inspect":
        from vftui.cli.output.inspect_tasks import list_inspect_tasks

        list_inspect_tasks(" ".join(words[1:]), venv, as_json)
        return
    if words or venv:
        raise InputError(
            "only inspect takes a search word or --venv. Run `vftui tasksets`, or `vftui tasksets inspect WORD`."
        )
    listed = list_tasksets()
    if as_json:
        print_json([asdict(taskset) for taskset in listed])
        return
    rows = [["name", "kind", "tasks", "by", "about"]]
    rows += [[t.name, t.kind, f"{t.tasks:,}" if t.tasks else "", t.by or "", t.about] for t in listed]
    print_table(rows, numeric={2})
    say("Run one with: vftui run NAME -m MODEL")
    for extra in sorted({taskset.missing_extra for taskset in listed if taskset.missing_extra}):
        names = ", ".join(taskset.name for taskset in listed if taskset.missing_extra == extra)
        say(f"The extra '{extra}' is not installed. It is needed for: {names}.")


def themes(name: Annotated[str | None, positional("NAME")] = None) -> None:
    """Print the folder for your own themes, or one theme's TOML.

    It also checks the files in that folder, and warns of any that cannot be used.

    Examples:
      vftui themes
      vftui themes dark > "$(vftui themes)/mine.toml"
    """
    import tomli_w

    from vftui.cli.output import say
    from vftui.core.errors import InputError
    from vftui.ui.theme_files import all_tables, themes_folder

    tables, problems = all_tables()
    for problem in problems:
        say(f"warning: skipped a theme: {problem}")
    if name is None:
        with contextlib.suppress(OSError):
            themes_folder().mkdir(parents=True, exist_ok=True)
        print(themes_folder())
    elif name in tables:
        print(tomli_w.dumps(tables[name]), end="")
    else:
        raise InputError(f"there is no theme '{name}'. The themes are: {', '.join(tables)}.")
