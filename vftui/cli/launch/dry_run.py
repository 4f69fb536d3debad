"""`--dry-run`: what a run would do and about what it would cost, with no call."""

import re
import sys
from contextlib import ExitStack, redirect_stdout

from vftui.cli.output import print_json, print_table
from vftui.cli.output.progress import Progress
from vftui.config.reading.arguments import evals_from_arguments
from vftui.config.reading.load import to_table, to_toml
from vftui.core.formatting import count_of, money
from vftui.core.secrets import redact
from vftui.core.text import Json, clean, from_json, one_line, to_json_text
from vftui.engine.create import plan_new_run
from vftui.engine.log import capture_log
from vftui.engine.plan.estimate import LONG_REPLY, cost_range
from vftui.engine.plan.plan import EvalPlan
from vftui.engine.plan.refusals import refused_tasks
from vftui.tasksets.dataset.matchers import MatchedTask

_MOST_REASONS = 10
_MOST_NAMES = 5
_MOST_ANSWERS = 8
_SAMPLED_TASKS = 200


def show_plan(arguments: list[str], as_json: bool) -> None:
    with (
        redirect_stdout(sys.stderr),
        Progress() as progress,
        capture_log(progress.warn, progress.preparing),
        ExitStack() as stack,
    ):
        plans = plan_new_run(stack, evals_from_arguments([*arguments, "--dry_run=false"]))
        evals, config = list(map(_as_json, plans)), plans[0].config
        first, entry = plans[0].tasks.task(0), plans[0].tasks.entry(0)
        marking = _marking(plans[0])
    tasks = sum({each["taskset"]: each["tasks"] for each in evals}.values())
    rollouts, costs = sum(each["rollouts"] for each in evals), [each["cost_usd"] for each in evals]
    cost = None if None in costs else [sum(ends) for ends in zip(*costs, strict=True)]
    by_eval = ((each["taskset"], one) for each in evals for one in each["refused_tasks"])
    refused = list({(taskset, one["idx"]): one for taskset, one in by_eval}.values())
    if as_json:
        whole = {
            "tasks": tasks,
            "refused": len(refused),
            "rollouts": rollouts,
            "cost_usd": cost,
            "evals": evals,
        }
        print_json(
            {"config": to_table(config), **whole, "marking": marking, "first_task": from_json(entry.data)}
        )
        return
    if plans[1:]:
        rows = [
            [each["name"], f"{each['tasks']:,}", f"{each['rollouts']:,}", _range(each["cost_usd"])]
            for each in evals
        ]
        print_table([["eval", "tasks", "rollouts", "cost"], *rows], numeric=(1, 2, 3))
        print(f"\n# {count_of(len(evals), 'eval')}, {count_of(rollouts, 'rollout')}. No model was called.")
    else:
        print(clean(redact(to_toml(config))))
        print(f"# {count_of(tasks, 'task')}, {count_of(rollouts, 'rollout')}. No model was called.")
    if roles := evals[0]["roles"] if not plans[1:] else {}:
        for name, role in roles.items():
            print(
                clean(f"# Role {name}: {role['model']}, harness {role['harness']}, runtime {role['runtime']}")
            )
    if refused:
        _print_refusals(refused, tasks, getattr(config.taskset, "exclude", None))
    if cost is None:
        keys = "client.price or env.ROLE.client.price" if any(plan.env for plan in plans) else "client.price"
        print(f"# Cost: unknown. Set {keys} for each model that has no listed price.")
    elif cost[1]:
        print(f"# Cost: about {_range(cost)}, from very short replies to long ones")
        print(f"# (sampling.max_tokens, or {LONG_REPLY:,} tokens).{_budget(config.max_cost_usd, cost)}")
        for runs in dict.fromkeys(_runs(each["roles"]) for each in evals if each["roles"]):
            print(f"# That is for episodes of {runs}. An env that runs more costs more.")
    print(f"# First prompt: {one_line(first.data.prompt_text, 300)}")
    if marking:
        print(f'# Marking: match = "{marking["match"]}". Some expected answers, as they were read:')
        for each in marking["answers"]:
            print(f"#   task {each['idx']}: {one_line(each['expected'], 100)}")


def _marking(plan: EvalPlan) -> Json | None:
    """The matcher that gives the reward, if one does, and an expected answer of each form among the first tasks."""
    by_form: dict[str, list[Json]] = {}
    match = None
    for position in range(min(len(plan.tasks), _SAMPLED_TASKS)):
        if not isinstance(task := plan.tasks.task(position), MatchedTask):
            break
        match = task.matchers[0].kind
        if expected := task.expected:
            # 25%, 0.25 and 1969-07-20 differ in form, and a misread cell shows as a form that nobody expected.
            form = re.sub(r"\d+", "0", re.sub(r"[^\W\d](?:[^\W\d]|[ .'-])*", "a", expected[:100]))
            by_form.setdefault(form, []).append({"idx": task.data.idx, "expected": expected})
    firsts, others = (
        [one for same in by_form.values() for one in same[part]] for part in (slice(1), slice(1, 3))
    )
    answers = [*firsts, *others][: min(max(len(firsts), 3), _MOST_ANSWERS)]
    return {"match": match, "answers": sorted(answers, key=lambda one: one["idx"])} if match else None


def _print_refusals(refused: list[Json], tasks: int, already_excluded: list[str] | None) -> None:
    print(
        f"# Refused: {len(refused):,} of {count_of(tasks, 'task')}. Each would be an error, outside the mean."
    )
    names: dict[str, list[str]] = {}
    for one in refused:
        names.setdefault(one["reason"], []).append(one["name"])
    for reason in sorted(names, key=lambda reason: -len(names[reason]))[:_MOST_REASONS]:
        some = ", ".join(names[reason][:_MOST_NAMES]) + ", …" * (len(names[reason]) > _MOST_NAMES)
        print(f"#   {len(names[reason]):,} ({one_line(some, 200)}): {one_line(reason, 300)}")
    if len(names) > _MOST_REASONS:
        print("#   --json gives the other reasons.")
    if excluded := list(dict.fromkeys(one["exclude"] for one in refused if one["exclude"])):
        whole = to_json_text([*(already_excluded or ()), *excluded])
        print(f"# To leave them out, set in [taskset]: exclude = {clean(whole)}")


def _as_json(plan: EvalPlan) -> Json:
    refused = list(refused_tasks(plan))
    rollouts = (len(plan.tasks) - len(refused)) * plan.config.num_rollouts
    return {
        "name": plan.name,
        "model": plan.config.model,
        "taskset": plan.spec.taskset,
        "roles": _roles(plan),
        "vary": plan.spec.vary,
        "tasks": len(plan.tasks),
        "refused_tasks": refused,
        "rollouts": rollouts,
        "cost_usd": cost_range(plan, rollouts),
        "config": to_table(plan.config),
    }


def _roles(plan: EvalPlan) -> Json:
    """Empty without an env."""
    env = plan.config.env
    return {
        name: {
            "model": agent.config.model,
            "harness": agent.config.harness.name,
            "runtime": agent.config.harness.runtime.type,
            "runs": env.runs_of(name),
        }
        for name, agent in plan.agents.items()
        if env
    }


def _runs(roles: Json) -> str:
    return " and ".join(f"{count_of(role['runs'], 'run')} of {name}" for name, role in roles.items())


def _range(ends: list[float] | None) -> str:
    return "unknown" if ends is None else f"{money(ends[0])} to {money(ends[1])}"


def _budget(budget: float | None, cost: list[float]) -> str:
    if budget is None or budget >= cost[1]:
        return ""
    return f" The budget of {money(budget)} {'will' if budget < cost[0] else 'may'} stop it early."
