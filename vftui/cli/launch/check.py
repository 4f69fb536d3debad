"""Checks a config's endpoints, and prints what was found and what it cost."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import reduce

from vftui.analysis.present.parts import spend_text
from vftui.cli.output import print_fields, print_json, say
from vftui.clients.check import CheckTarget, EndpointCheck, Finding
from vftui.clients.gate import RunGate
from vftui.clients.pool import ClientPool, judge_endpoint
from vftui.config.endpoint import resolve_endpoint
from vftui.config.plugins import JudgeConfig
from vftui.config.reading.arguments import evals_from_arguments
from vftui.config.roles import naming_role, role_configs
from vftui.config.run import RunConfig
from vftui.core.calls import NO_SPEND, ModelCall, Spend
from vftui.core.errors import Exit, InputError
from vftui.core.text import Json
from vftui.engine.log import capture_log
from vftui.tasks.judges.base import format_for, load_judge


def check_endpoints(arguments: list[str], as_json: bool) -> Exit:
    if not arguments:
        raise InputError("name a config or a model: vftui check config.toml, or vftui check -m MODEL")
    # The findings say all that the log would warn of.
    with capture_log(lambda notice: None):
        with redirect_stdout(sys.stderr):
            specs = evals_from_arguments([*arguments, "--dry_run=false"], default_taskset="arithmetic")
            config, found = specs[0].config, [each for spec in specs for each in _targets(spec.config)]
            targets = [each for at, each in enumerate(found) if each not in found[:at]]
        for notice in dict.fromkeys(notice for spec in specs for notice in spec.config.notices):
            say(f"warning: {notice}")
        calls: list[ModelCall] = []
        try:
            checked = asyncio.run(_check(config, targets, calls, as_json))
        except KeyboardInterrupt:
            say(f"Interrupted, having spent: {spend_text(_spend(calls), live=False)}")
            return Exit.SIGINT
    spend = _spend(calls)
    works = all(finding.result != "failed" for findings in checked for finding in findings)
    if as_json:
        endpoints = [_to_json(target, found) for target, found in zip(targets, checked, strict=True)]
        print_json({"ok": works, "endpoints": endpoints, "usage": spend.to_json(live=False)})
    else:
        print_fields(
            "No check failed." if works else "A check failed.", [("spent", spend_text(spend, False))]
        )
    return Exit.OK if works else Exit.ROLLOUTS_FAILED


def _targets(config: RunConfig) -> list[CheckTarget]:
    agents = []
    for name, own in role_configs(config).items():
        with naming_role(name if config.env else None):
            endpoint = resolve_endpoint(own.model, own.client, own.sampling)
        agents.append(
            CheckTarget(endpoint=endpoint, sampling=own.sampling.model_dump(exclude_none=True), agent=name)
        )
    return [*agents, *(_judge(judge, config) for judge in config.judge_configs)]


def _judge(judge: JudgeConfig, config: RunConfig) -> CheckTarget:
    # Only a plugged judge's table says which class it is.
    is_plugged = any(judge is plugged for plugged in config.taskset.task.judges)
    return CheckTarget(
        endpoint=judge_endpoint(judge, config),
        sampling=judge.sampling.model_dump(exclude_none=True),
        judge=judge.key or "judge",
        settings=format_for(load_judge(judge).asks_for) if is_plugged else {},
    )


async def _check(
    config: RunConfig, targets: list[CheckTarget], calls: list[ModelCall], as_json: bool
) -> list[list[Finding]]:
    """Adds to `calls` each call that is made."""
    gate, checked = RunGate(outlives_endpoints=True), []
    connections = ClientPool(gate, say)
    try:
        for target in targets:
            check = EndpointCheck(target, connections, needs_a_price=config.max_cost_usd is not None)
            try:
                checked.append(await check.run())
            finally:
                calls += check.calls
            if not as_json:
                _print(target, checked[-1])
    finally:
        await connections.close()
    return checked


def _spend(calls: list[ModelCall]) -> Spend:
    return reduce(Spend.plus, (Spend.of_call(call.usage) for call in calls), NO_SPEND)


def _print(target: CheckTarget, findings: list[Finding]) -> None:
    endpoint = target.endpoint
    who = f"judge {target.judge}" if target.judge else target.agent
    print_fields(
        f"{who} · {endpoint.model} · {endpoint.base_url or 'local'} · {endpoint.dialect}",
        [(each.name, f"{each.result}{each.detail and ': '}{each.detail}") for each in findings],
    )
    print()


def _to_json(target: CheckTarget, findings: list[Finding]) -> Json:
    endpoint = target.endpoint
    return {
        "role": "judge" if target.judge else "agent",
        "agent": None if target.judge else target.agent,
        "judge": target.judge,
        "model": endpoint.model,
        "base_url": endpoint.base_url,
        "dialect": endpoint.dialect,
        "checks": [asdict(finding) for finding in findings],
    }
