"""Runs one config under verifiers 0.4.0 and under vftui, against one scripted endpoint, and requires the same."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

from tests.endpoint import Endpoint
from tests.real.importing.verifiers_traces import check_import
from tests.support import KEY, Project, scrubbed_env
from vftui.analysis.export.records import attempts
from vftui.store.reader import RunReader
from vftui.store.run_folders.folder import RunFolder

PACKAGES = Path(__file__).with_name("packages")


def local(harness="null", **keys):
    """A role's table. verifiers' default runtime is a hosted one, and its default harness has a shell."""
    return {"harness": {"id": harness}, "runtime": {"type": "subprocess"}, **keys}


@dataclass
class Outcome:
    episodes: list[list[dict]]
    """For each episode, what `_trace` says of each of its traces. Both lists are sorted."""
    calls: list = field(repr=False)

    def traces(self, role=None):
        return [trace for episode in self.episodes for trace in episode if role in (None, trace["role"])]

    def scores(self, name, role=None):
        return sorted(trace["rewards"][name][0] for trace in self.traces(role))


@dataclass
class Comparison:
    venv: Path
    variables: dict[str, str]
    """What verifiers needs in its environment."""
    project: Project
    home: Path
    shared_variables: dict[str, str] = field(default_factory=dict)

    def __call__(self, script, config, *flags, worded_alike=lambda call: True, timeout=300):
        """Returns vftui's `Outcome`.

        `script` makes the endpoint's script, once for each side. `config` is a table, or makes one from the client's.
        Requests are compared if `worded_alike` says so: vftui's bundled envs and judges have prompts of their own.
        """
        with Endpoint(script(), key=KEY) as endpoint:
            client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY"}
            table = {"model": "agent", "client": client, **(config(client) if callable(config) else config)}
            path = self.project.write("config.toml", tomli_w.dumps(table))
            arguments = ("@", str(path), "--no-push", "--no-rich", *flags)
            theirs = Outcome(self._theirs(arguments, timeout), list(endpoint.calls))
            endpoint.script = script()
            ours = Outcome(self._ours(arguments, timeout), endpoint.calls[len(theirs.calls) :])
        assert _requests(ours.calls, worded_alike) == _requests(theirs.calls, worded_alike)
        assert ours.episodes == theirs.episodes
        assert sorted(call.model for call in ours.calls) == sorted(call.model for call in theirs.calls)
        check_import(self.project.path / "theirs/run", theirs.calls, self.project.path / "out")
        return ours

    def _environment(self):
        return scrubbed_env(self.home, PYTHONPATH=str(PACKAGES)) | self.shared_variables

    def run_theirs(self, arguments, timeout=300):
        """Returns the folder that verifiers has written."""
        command = [self.venv / "bin" / "vf-eval", *arguments, "-o", "theirs", "--run.dir", "run"]
        done = subprocess.run(
            command,
            env=self._environment() | self.variables,
            cwd=self.project.path,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
        return self.project.path / "theirs/run"

    def _theirs(self, arguments, timeout):
        lines = (self.run_theirs(arguments, timeout) / "traces.jsonl").read_text().splitlines()
        episodes = [json.loads(line) for line in lines]
        for episode in episodes:
            assert episode["ok"], [each.get("errors") for each in (episode, *episode["traces"])]
        return _sorted(_sorted(map(_their_trace, episode["traces"])) for episode in episodes)

    def _ours(self, arguments, timeout):
        result = self.project.vftui("run", *arguments, "-o", "out", env=self._environment(), timeout=timeout)
        assert result.code == 0, result.stdout + result.stderr
        with RunReader(RunFolder(self.project.path / "out")) as reader:
            stored = list(attempts(reader, None))
        assert [each.row.error for each in stored] == [None] * len(stored)
        return _sorted(_sorted(map(_our_trace, each.traces)) for each in stored)


def _trace(role, trainable, rewards, metrics, stop):
    """A score of None counts as one that was not recorded. verifiers' file leaves out every null."""
    return {
        "role": role,
        "trainable": trainable,
        "rewards": {name: pair for name, pair in rewards.items() if pair is not None},
        "metrics": {name: float(value) for name, value in metrics.items() if value is not None},
        "stop": stop,
    }


def _their_trace(trace):
    rewards = {name: each and (each["score"], each["weight"]) for name, each in trace["rewards"].items()}
    agent = trace["agent"]
    return _trace(agent["name"], agent["trainable"], rewards, trace["metrics"], trace["stop_condition"])


def _our_trace(stored):
    trace = stored.trace
    rewards = {name: (float(score), float(weight)) for name, (score, weight) in trace.scores().items()}
    return _trace(stored.agent, stored.trainable, rewards, trace.metrics, trace.stop_condition)


def _sorted(values):
    return sorted(values, key=lambda value: json.dumps(value, sort_keys=True))


def _requests(calls, chosen):
    """What each model was shown. Ids are left out: the endpoint numbers them as calls arrive."""

    def shown(call):
        return {
            "model": call.model,
            "messages": [
                (each["role"], each["text"], each["images"], [c["arguments"] for c in each["tool_calls"]])
                for each in call.messages
            ],
            "tools": [tool["function"] for tool in call.body.get("tools") or []],
            "temperature": call.body.get("temperature"),
            "limit": call.body.get("max_tokens") or call.body.get("max_completion_tokens"),
        }

    return _sorted(shown(call) for call in calls if chosen(call))
