"""Rollouts that fail under the real verifiers 0.4, as `vftui import` reads them. `both` checks the sound ones."""

import json

import pytest
import tomli_w

from tests.endpoint import Endpoint, Fault, Reply, Tokens
from tests.real.needs import run
from tests.real.parity.comparison import local
from tests.support import KEY

pytestmark = pytest.mark.usefixtures("offline")

ITS_FIGURES = """
import json, pathlib, sys
from verifiers.v1.trace import WireTrace
from verifiers.v1.types import Usage
from verifiers.v1.utils.format import format_mean
from verifiers.v1.utils.trace_store import read_episodes

episodes = read_episodes(pathlib.Path(sys.argv[1]), WireTrace)
usage = Usage.aggregate(each.usage for each in episodes if each.usage)
mean = format_mean([trace for each in episodes for trace in each.traces], lambda trace: trace.reward, 3)
print(json.dumps([mean, usage.prompt_tokens, usage.cached_input_tokens, usage.completion_tokens]))
"""


def test_each_failure_is_an_error_and_the_import_explains_the_mean_that_verifiers_shows(both, project):
    def script(call):
        return (
            Fault.status(400)
            if call.prompt == "refused"
            else Reply("Done.", usage=Tokens(50, 7, cache_read=20))
        )

    with Endpoint(script, key=KEY) as endpoint:
        client = {"base_url": endpoint.url, "api_key_var": "TEST_KEY", "headers": {"X-Team": "t0p-s3cret"}}
        table = {"model": "agent", "client": client, "env": {"taskset": {"id": "mishaps"}, "agent": local()}}
        config = project.write("config.toml", tomli_w.dumps(table))
        theirs = both.run_theirs(("@", str(config), "--no-push", "--no-rich"))
    mean, *tokens = json.loads(run(both.venv / "bin" / "python", "-c", ITS_FIGURES, theirs).splitlines()[-1])
    result = project.vftui("import", theirs, "-o", "out", "--json")

    ends = [(each["reward"], each["error"] and each["error"]["phase"]) for each in project.rollouts()]
    errors = [(None, phase) for phase in ("running", "setup", "scoring", "scoring")]
    assert ends == [(1, None), (0, None), *errors]
    assert mean == f"0.333 ({result.json['reward']['mean_errors_as_zero']:.3f})"
    assert "the mean in verifiers is 0.333, and here it is 0.500" in result.stderr
    assert "1 trace in which setup, finalizing or scoring ran out of time" in result.stderr
    usage = result.json["usage"]["agent"]
    assert [usage[f"{name}_tokens"] for name in ("input", "cache_read", "output")] == tokens
    assert (usage["calls"], usage["unmetered_calls"], usage["cost_usd"]) == (len(endpoint.calls), 0, None)
    assert b"t0p-s3cret" in (theirs / "traces.jsonl").read_bytes()
    assert b"t0p-s3cret" not in (project.path / "out/run.db").read_bytes()
