import json
import subprocess
from pathlib import Path

import pytest

from tests.endpoint import Endpoint, Reply, Tokens, ToolUse
from tests.real import installs
from tests.real.isolation import loopback_only
from tests.support import KEY, scrubbed_env

USED = Tokens(input=100, output=10, cache_read=30, reasoning=4)


def reply(call):
    if "GRADE" in call.prompt:
        return Reply("It is fine.\nGRADE: C", usage=Tokens(input=50, output=7))
    verb, *words = call.prompt.split()
    if verb == "say":
        return Reply(words[0], usage=USED)
    if verb == "submit":
        return Reply("Done.", tool_calls=[ToolUse("submit", {"answer": words[0]})], usage=USED)
    if call.turn == 0 or "ever" in words:
        use = ToolUse("add", {"a": int(words[0]), "b": int(words[1])})
        return Reply(reasoning="I should add.", tool_calls=[use], usage=USED)
    return Reply(f"It is {call.tool_results[-1]}", usage=USED)


@pytest.fixture(scope="session")
def inspect_venv():
    return installs.inspect()


@pytest.fixture(scope="session")
def under_inspect(inspect_venv, tmp_path_factory):
    """Runs a script of this folder with Inspect's Python, and gives the JSON that it prints last."""
    home = tmp_path_factory.mktemp("inspect-home")

    def run(script, folder, *arguments, **variables):
        command = [inspect_venv / "bin/python", Path(__file__).with_name(script), *arguments]
        done = subprocess.run(command, cwd=folder, env=scrubbed_env(home, **variables), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture(scope="session")
def logs(under_inspect, tmp_path_factory):
    """What Inspect reads in each log that write_logs.py has had it write, with the log's `path`."""
    folder = tmp_path_factory.mktemp("logs")
    with loopback_only(), Endpoint(reply) as endpoint:
        found = under_inspect("write_logs.py", folder, TEST_BASE_URL=endpoint.url, TEST_API_KEY=KEY)
    return {name: facts | {"path": folder / facts["path"]} for name, facts in found.items()}
