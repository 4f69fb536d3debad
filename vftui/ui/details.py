"""All that the dashboard's few lines may have had to leave out."""

from vftui.core import formatting
from vftui.core.text import one_line
from vftui.ui import overview, wording
from vftui.ui.document import Block
from vftui.ui.run_facts import settings
from vftui.ui.strips import cell
from vftui.ui.watched_run import WatchedRun


def details(watched: WatchedRun) -> list[Block]:
    blocks = [part for text in overview.alerts(watched) for part in (Block(), Block(text, "warning"))]
    run, sections = watched.run, {}
    if run and watched.results:
        summary = watched.results.summary
        sections = {
            "rewards": {name: wording.score(mean, 3) for name, mean in summary.rewards.items()},
            "metrics": {name: f"{mean:.4g}" for name, mean in summary.metrics.items()},
            "passes": {
                f"pass@{k}": f"{rate:.3f}  over {formatting.count_of(summary.pass_tasks[k], 'task')}"
                for k, rate in summary.pass_at_k.items()
            },
            "stop reasons": {name: f"{count:,}" for name, count in summary.stop_conditions.items()},
        }
    if run:
        sections["settings that differ from the defaults"] = settings(run)
        sections["run"] = {"folder": run.path, "model": run.model}
    width = min(32, max((len(name) for pairs in sections.values() for name in pairs), default=0))
    for heading, pairs in sections.items():
        if pairs:
            blocks += [Block(), Block(heading, "strong")]
        blocks += [
            Block(text, margin="  ", label=cell(one_line(name), width) + "  ") for name, text in pairs.items()
        ]
    return blocks
