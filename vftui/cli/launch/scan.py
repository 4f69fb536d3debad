"""Runs a scan in the foreground, under its signals and with progress on stderr, and prints its results."""

import asyncio
import shlex
import signal
import time
from collections import Counter
from contextlib import suppress

from vftui.analysis.present.parts import spend_text
from vftui.analysis.summary import exit_code_of_stop
from vftui.cli.launch.headless import carry_on_without_terminal
from vftui.cli.output import print_fields, print_json, say
from vftui.cli.output.progress import Progress
from vftui.core import formatting
from vftui.core.aio import end_tasks, in_thread
from vftui.core.errors import Exit, StoreError
from vftui.core.formatting import count_of
from vftui.core.secrets import shareable
from vftui.core.text import one_line
from vftui.engine.log import capture_log
from vftui.engine.scans.results import ScanResult
from vftui.engine.scans.scan import Scan, ScanSpec
from vftui.store.reader import RunReader

_REDRAW_SECONDS = 0.5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_scan(spec: ScanSpec, as_json: bool) -> Exit:
    with Progress() as progress, capture_log(progress.warn) as log:
        scan = Scan(spec, progress.preparing)
        log.write_to(spec.folder)
        place = f" at {shareable('', scan.endpoint.base_url)}" if scan.endpoint.base_url else ""
        if scan.total:
            say(f"Scanning {count_of(scan.total, 'rollout')} with {scan.endpoint.model}{place}.")
        try:
            result = asyncio.run(_host(scan, progress))
        except asyncio.CancelledError:
            return exit_code_of_stop(scan.gate.stop.reason if scan.gate.stop else None)
    if as_json:
        print_json(result.to_json())
    else:
        print_fields(f"{result.name} · {result.model} · {result.question.text}", _fields(result))
    _advise(result)
    return result.exit_code()


async def _host(scan: Scan, progress: Progress) -> ScanResult:
    def interrupt(name: str) -> None:
        scan.gate.interrupt(name)
        if not scan.heeds_the_gate:
            running.cancel()

    loop, running = asyncio.get_running_loop(), asyncio.create_task(scan.run())
    for number in _SIGNALS:
        loop.add_signal_handler(number, interrupt, number.name)
    loop.add_signal_handler(signal.SIGHUP, carry_on_without_terminal, signal.SIGHUP, None)
    following = asyncio.create_task(_follow(scan, progress))
    try:
        return await running
    finally:
        await end_tasks([following])


async def _follow(scan: Scan, progress: Progress) -> None:
    def cost() -> str:
        # Opened each time: a reader that stayed would keep the scan from folding its log as it ends.
        with suppress(StoreError), RunReader(scan.spec.folder) as reader:
            spend = scan.spend(reader)
            return formatting.cost(spend, live=True) if spend.cost_pico else ""
        return ""

    began, spent, next_sum = time.monotonic(), "", 0.0
    while True:
        await asyncio.sleep(_REDRAW_SECONDS)
        now, new = time.monotonic(), scan.done - scan.done_before
        if scan.gate.stop:
            progress.preparing(
                f"stopping: {count_of(scan.gate.in_flight, 'call')} in flight (Ctrl-C abandons them)"
            )
        elif scan.has_begun:
            if now >= next_sum:  # The sum takes longer as the scan grows, so it is made less often.
                spent = await in_thread(cost)
                next_sum = now + 20 * (time.monotonic() - now)
            parts = [
                f"scanned {scan.done:,}/{scan.total:,}",
                formatting.duration(now - began),
                f"eta {formatting.duration((now - began) / new * (scan.total - scan.done))}" if new else "",
                f"{scan.failed:,} failed" if scan.failed else "",
                spent,
                *(f"{count} {note}" for note, count in Counter(scan.waiting).most_common(1)),
            ]
            progress.preparing("  ".join(filter(None, parts)))


def _fields(result: ScanResult) -> list[tuple[str, str]]:
    counts, question = result.rollouts, result.question
    states = {
        "answered": counts.answered,
        "failed": counts.failed,
        "with no reply to read": counts.empty,
        "still to scan": counts.unfinished,
    }
    fields = [
        ("filter", result.where),
        ("rollouts", ", ".join(f"{count:,} {state}" for state, count in states.items() if count) or "none"),
        (
            "mean",
            formatting.metric(result.mean) if question.type == "number" and result.mean is not None else "",
        ),
    ]
    for index, group in enumerate(result.groups if counts.answered else ()):
        share = formatting.percent(group.count / counts.answered, 0)
        label = "" if index else "kinds" if result.sorts_failures else "answers"
        described = f": {group.description}" if group.description else ""
        fields.append((label, f"{group.count:,} × {question.spelt(group.value)} ({share}){described}"))
        if group.example:
            fields.append(("  such as", f"{group.example}: {one_line(group.reason or '')}"))
    for index, each in enumerate(result.errors):
        example = f", such as {each.example}" if each.example else ""
        fields.append(("" if index else "failed", f"{each.count:,} × {each.type}{example}: {each.message}"))
    if result.read_in_parts:
        fields.append(("in parts", f"{count_of(result.read_in_parts, 'transcript')} did not fit whole"))
    return [*fields, ("cost", spend_text(result.spend, live=False) if result.spend.calls else "")]


def _advise(result: ScanResult) -> None:
    counts, address = result.rollouts, shlex.quote(result.run.address)
    if result.with_images:
        say(f"warning: the model was not shown the images in {count_of(result.with_images, 'transcript')}.")
    if counts.not_ended:
        say(
            f"{count_of(counts.not_ended, 'rollout')} had not ended. Run the same command again once they have."
        )
    if result.stop:
        fix = " with a higher --max-cost-usd" if result.stop.reason == "budget" else ""
        say(f"Stopped: {result.stop.message}\nTo go on, run the same command again{fix}.")
    elif counts.failed:
        say("To try the failed ones again, run the same command again.")
    if group := next((each for each in result.groups if each.count), None):
        where = shlex.quote(f"{result.where} {group.filter}".strip())
        say(f"See them with: vftui report {address} --where {where}")
        say(f"In the app, press / and type {group.filter}. Open it with: vftui browse {address}")
