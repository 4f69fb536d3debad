"""Hosts a prompt search in the foreground: its signals, its progress and its result."""

import shlex
import sys
from contextlib import redirect_stdout
from functools import cache, reduce

from vftui.analysis.present.cells import count_cells, errors_as_zero
from vftui.analysis.present.parts import COST_UNKNOWN
from vftui.analysis.summary import Summary
from vftui.cli.launch.host import EngineHost, interrupted_code
from vftui.cli.output import print_fields, print_json, say
from vftui.cli.output.progress import Progress
from vftui.cli.process import exit_soon
from vftui.config.reading.arguments import config_from_arguments
from vftui.config.reading.verifiers_keys import command_switches
from vftui.core import formatting
from vftui.core.calls import NO_SPEND, Spend
from vftui.core.errors import InputError
from vftui.engine.engine import Engine
from vftui.engine.log import capture_log
from vftui.engine.open import StartupCallbacks
from vftui.training.gepa.outcome import Outcome
from vftui.training.gepa.search import Search


def search_for_prompt(arguments: list[str], as_json: bool) -> int:
    if command_switches(arguments)[0]:
        raise InputError("vftui gepa has no dry run. `vftui run --dry-run` checks the same config.")

    async def watch(engine: Engine) -> None:
        host.attach(engine)
        await progress.follow(engine.folder)

    host = EngineHost()
    with redirect_stdout(sys.stderr), Progress() as progress:
        warn = cache(progress.warn)  # Each trial would give the same warnings again.
        with capture_log(warn):
            config = config_from_arguments(arguments)
            callbacks = StartupCallbacks(progress.preparing, warn)
            search = Search(config, callbacks, watch, _report)
        splits = search.splits
        say(
            f"{len(splits.train):,} training and {len(splits.validation):,} validation tasks · {search.outcome.folder}"
        )
        try:
            host.run(search.run())
        except KeyboardInterrupt as interrupt:
            return exit_soon(interrupted_code(interrupt))
    if as_json:
        print_json(search.outcome.to_json())
    _print_outcome(search.outcome, as_json)
    return exit_soon(search.outcome.exit_code())


def _report(search: Search, title: str, summary: Summary) -> None:
    spent = f"{search.outcome.rollouts:,}/{search.settings.max_total_rollouts:,} rollouts  {_cost(search.outcome)}"
    say(f"{spent.rstrip()}  {title}: {_result(summary)}")


def _print_outcome(outcome: Outcome, as_json: bool) -> None:
    best = outcome.best
    if outcome.stop:
        say(f"{outcome.status.capitalize()}: {outcome.stop.message}")
    if best is None:
        say("No prompt was validated, so none is written.")
        return
    first = outcome.candidates[0]
    if not as_json:
        failed = f", {outcome.errors:,} not scored" if outcome.errors else ""
        fields = [
            ("initial", _result(first.validation)),
            ("best", "no prompt did better" if best is first else _result(best.validation)),
            ("rollouts", f"{outcome.rollouts:,}{failed}"),
            ("cost", _cost(outcome) or COST_UNKNOWN),
            ("prompt", str(outcome.best_file)),
        ]
        print_fields("Reward on the validation tasks", fields)
        sys.stdout.flush()
    say(f"Use it with: vftui run CONFIG --system-prompt-file {shlex.quote(str(outcome.best_file))}")


def _result(summary: Summary) -> str:
    reward = f"{formatting.score(summary.mean)} {formatting.interval(summary.ci95)}".rstrip()
    text, as_zero = (
        f"{reward}, {count_cells(summary.rollouts)['scored']}",
        errors_as_zero(summary),
    )
    return f"{text} ({as_zero} with errors as zero)" if as_zero else text


def _cost(outcome: Outcome) -> str:
    total = reduce(Spend.plus, outcome.spend.values(), NO_SPEND)
    return "" if total.cost_usd is None else formatting.cost(total, live=False)
