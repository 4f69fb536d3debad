"""Runs an Inspect task under vftui and under Inspect itself, against one endpoint, and compares the two."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support import KEY

TASKS = Path(__file__).with_name("tasks")
"""Task files. They are run by Inspect's Python, and never imported by a test."""

# vftui streams, to show a reply as it comes.
_TRANSPORT_KEYS = ("stream", "stream_options")


@dataclass
class Ran:
    requests: list[dict]
    """The bodies that the endpoint was sent."""
    scores: dict
    """By (sample id, epoch), each scorer's value. A sample that failed has None."""
    report: dict
    """vftui's summary, or Inspect's log."""


class Bench:
    def __init__(self, venv, project, endpoint):
        self.venv, self.project, self.endpoint = venv, project, endpoint

    def configure(self, task, args=None, **keys):
        """Write config.toml for `task`, which is PACKAGE/TASK or FILE.py@TASK. `keys` are those of a config."""
        taskset = {"id": f"inspect:{task}", "venv": str(self.venv), "args": args or {}}
        self.project.config(self.endpoint, **keys | {"taskset": taskset | keys.get("taskset", {})})

    def vftui(self, task, args=None, *flags, out="out", **keys):
        self.configure(task, args, **keys)
        before = len(self.endpoint.calls)
        result = self.project.vftui("run", "config.toml", "--json", "-o", out, *flags, timeout=600)
        assert result.stdout, result.stderr
        return self.ran(before, result.json, out)

    def ran(self, before, report, out):
        """The run in `out`, which began when the endpoint had had `before` calls."""
        scores = {_key_of(rollout): _values_of(rollout) for rollout in self.project.rollouts(out)}
        return Ran(self._requests(before), scores, report)

    def inspect(self, task, args=None, *flags, env=None):
        """`flags` are those of `inspect eval`. Its `openai` provider reaches the endpoint too."""
        folder, before = self.project.path, len(self.endpoint.calls)
        logs = self.project.home / f"logs-{before}"
        (settings := self.project.home / "args.json").write_text(json.dumps(args or {}))
        variables = {"PATH": f"{self.venv / 'bin'}:{self.project.env['PATH']}"}
        for name in ("TEST", "OPENAI"):
            variables |= {f"{name}_BASE_URL": self.endpoint.url, f"{name}_API_KEY": KEY}
        command = [self.venv / "bin/inspect", "eval", task, "--model", "openai-api/test/test-model"]
        command += ["--task-config", settings, "--log-dir", logs, "--log-format", "json", "--display", "none"]
        command += ["--no-fail-on-error", "--no-log-realtime", "--max-connections", "32", *flags]
        done = subprocess.run(
            command,
            cwd=folder,
            env=self.project.env | variables | (env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        [log] = [json.loads(path.read_text()) for path in logs.glob("*_*.json")]
        assert log["status"] == "success", log.get("error")
        scores = {
            (str(sample["id"]), sample["epoch"]): None
            if sample.get("error")
            else {name: score["value"] for name, score in sample["scores"].items()}
            for sample in log["samples"]
        }
        return Ran(self._requests(before), scores, log)

    def _requests(self, before):
        calls = self.endpoint.calls[before:]
        return [
            {key: value for key, value in call.body.items() if key not in _TRANSPORT_KEYS} for call in calls
        ]


def assert_alike(ours, theirs):
    """The same requests, in any order, and the same values for each sample."""
    sent = [Counter(json.dumps(body, sort_keys=True) for body in ran.requests) for ran in (ours, theirs)]
    assert sent[1], "Inspect made no request"
    assert sorted(sent[0] - sent[1])[:2] == sorted(sent[1] - sent[0])[:2]
    assert ours.scores == theirs.scores


def _key_of(rollout):
    return rollout["task"]["data"]["id"], int(rollout["id"].rpartition("-")[2]) + 1


def _values_of(rollout):
    if rollout["reward"] is None:
        return None
    return {name: score["value"] for name, score in rollout["info"]["scorers"].items()}
