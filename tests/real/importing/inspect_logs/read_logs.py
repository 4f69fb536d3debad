"""Run by Inspect's Python: reads each log in the working folder in every way, and prints what it finds."""

import json
import sys

from click.testing import CliRunner
from inspect_ai._cli.log import log_command
from inspect_ai.log import (
    read_eval_log,
    read_eval_log_sample_summaries,
    read_eval_log_samples,
    recompute_metrics,
)


def command(*arguments):
    result = CliRunner().invoke(log_command, arguments, catch_exceptions=False)
    return json.loads(result.stdout)


def facts(path):
    log = read_eval_log(path, resolve_attachments=True)
    found = {
        "log": log.model_dump(mode="json", exclude_none=True),
        "header": read_eval_log(path, header_only=True).model_dump(mode="json", exclude_none=True),
        "summaries": [each.model_dump(mode="json") for each in read_eval_log_sample_summaries(path)],
        "streamed": len(list(read_eval_log_samples(path, all_samples_required=False))),
        "dumped": len(command("dump", path).get("samples", ())),
    }
    recompute_metrics(log)
    return found | {"recomputed": {each.name: each.metrics["mean"].value for each in log.results.scores}}


def tables(folder):
    from inspect_ai.analysis import evals_df, events_df, messages_df, samples_df

    frames = {"evals": evals_df, "samples": samples_df, "messages": messages_df, "events": events_df}
    return {
        name: json.loads(read(folder, quiet=True).to_json(orient="records")) for name, read in frames.items()
    }


if __name__ == "__main__":
    folder, *paths = sys.argv[1:]
    listed = command("list", "--json", "--log-dir", folder)
    print(
        json.dumps(
            {"logs": {path: facts(path) for path in paths}, "listed": listed, "tables": tables(folder)}
        )
    )
