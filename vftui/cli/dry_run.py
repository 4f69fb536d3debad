"""`vftui run --dry-run`: what would run."""

import sys
from contextlib import redirect_stdout

from vftui.cli.printing import print_json, say
from vftui.config.load import config_from_arguments, to_table, to_toml
from vftui.control.spec import EngineSpec
from vftui.core.formatting import count_of
from vftui.core.secrets import redact
from vftui.core.text import clean, from_json, one_line
from vftui.engine.creation import check_output_folder
from vftui.engine.notices import capture_log
from vftui.engine.plan import planned


def show_plan(spec: EngineSpec, as_json: bool) -> None:
    with redirect_stdout(sys.stderr), capture_log(lambda notice: say(f"warning: {notice}")):
        config = config_from_arguments([*spec.arguments, "--dry_run=false"])
        check_output_folder(config.output_dir)
        with planned(config) as plan:
            tasks, first, entry = len(plan.shelf), plan.shelf.task(0), next(plan.shelf.entries())
    rollouts = tasks * config.num_rollouts
    if as_json:
        print_json(
            {
                "config": to_table(config),
                "tasks": tasks,
                "rollouts": rollouts,
                "first_task": from_json(entry.data),
            }
        )
        return
    print(clean(redact(to_toml(config))))
    print(f"# {count_of(tasks, 'task')}, {count_of(rollouts, 'rollout')}. No model was called.")
    print(f"# First prompt: {one_line(first.data.prompt_text, 300)}")
