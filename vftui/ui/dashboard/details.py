"""The Details page: all of a run's alerts, results and settings."""

from vftui.analysis.figures import Role
from vftui.analysis.present.cells import without_steered
from vftui.analysis.present.roles import role_fields, role_title, whose_mean
from vftui.analysis.present.task_metrics import score_lines, whose_metrics
from vftui.analysis.summary import Summary
from vftui.core import formatting
from vftui.core.formatting import count_of
from vftui.core.text import one_line
from vftui.store.rows import RunInfo
from vftui.ui.dashboard import stats
from vftui.ui.dashboard.overview import alerts
from vftui.ui.document import Block
from vftui.ui.strips import (
    cell,
)
from vftui.ui.watched_run import WatchedRun


def details(watched: WatchedRun) -> list[Block]:
    blocks = [part for text in alerts(watched) for part in (Block(), Block(text, "warning"))]
    run, sections = watched.run, {}
    if run and (summary := watched.summary):
        sections = {
            "without steered rollouts": _without_steered(summary),
            "the reward": {"is": whose} if (whose := whose_mean(summary)) else {},
            **{f"role {role_title(role)}": _role_details(role, run) for role in summary.roles},
            "rewards": {name: formatting.score(mean) for name, mean in summary.rewards.items()},
            **_task_metrics(summary),
            "metrics": {name: formatting.metric(mean) for name, mean in summary.metrics.items()},
            "passes": {
                f"pass@{k}": f"{formatting.score(rate)}  over {count_of(summary.pass_tasks[k], 'task')}"
                for k, rate in summary.pass_at_k.items()
            },
            "stop reasons": {name: f"{count:,}" for name, count in summary.stop_conditions.items()},
        }
    if run:
        source = run.imported_from
        sections["settings" if source else "settings that differ from the defaults"] = stats.settings(run)
        sections["run"] = {"folder": run.path, "model": run.model}
        if source:
            sections["run"]["imported from"] = f"{source.name}: {one_line(source.path, 1000)}"
        if run.is_part:
            sections["run"]["this eval"] = run.address
    width = min(32, max((len(name) for pairs in sections.values() for name in pairs), default=0))
    for heading, pairs in sections.items():
        if pairs:
            blocks += [Block(), Block(heading, "strong")]
        blocks += [
            Block(text, margin="  ", label=cell(one_line(name), width) + "  ") for name, text in pairs.items()
        ]
    return blocks


def _without_steered(summary: Summary) -> dict[str, str]:
    if not (rest := summary.without_steered):
        return {}
    over = f"{count_of(rest.rollouts, 'rollout')} of {count_of(rest.tasks, 'task')}"
    return {"reward": f"{without_steered(summary)}  over {over}"}


def _task_metrics(summary: Summary) -> dict[str, dict[str, str]]:
    if not (metrics := summary.task_metrics):
        return {}
    failed = {"failed": "\n".join(metrics.errors)} if metrics.errors else {}
    heading = whose_metrics(metrics)
    return {heading: dict(score_lines(metrics)) | failed}


def _role_details(role: Role, run: RunInfo) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, text in role_fields(role, run.live, bool(run.imported_from)):
        found[name] = f"{found[name]}\n{text}" if name in found else text
    return found
