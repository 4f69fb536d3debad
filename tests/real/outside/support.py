"""Starts other systems' servers, and runs the sample configs against them."""

import asyncio
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import ROOT, wait_for

SAMPLES = ROOT / "sample_configs"
AWKWARD = Path(__file__).with_name("environments")


@contextmanager
def serving(python, script, *arguments, port):
    """The port is free, because the test has a network of its own."""
    log = Path.home() / f"server-{port}.log"
    env = os.environ | {"WANDB_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
    with log.open("w") as output:
        command = [python, script, *arguments, str(port)]
        process = subprocess.Popen(command, env=env, cwd=Path.home(), stdout=output, stderr=output)

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listens, "the server to start", timeout=240)
        yield process
    finally:
        process.kill()
        process.wait()


def run_sample(project, endpoint, name, *flags, out):
    client = ("-m", "test-model", "--client.base-url", endpoint.url, "--client.api-key-var", "TEST_KEY")
    result = project.vftui("run", SAMPLES / name, *client, "--json", "-o", out, *flags)
    assert result.code == 0, result.stdout + result.stderr
    return project.rollouts(out)


def rewards(rollouts):
    return [rollout["reward"] for rollout in rollouts]


def kill_at_call(project, endpoint, count):
    """Run config.toml until the endpoint has had `count` calls, the last of which it holds, and SIGKILL it."""
    script, before = endpoint.script, len(endpoint.calls)

    async def stalling(call):
        if call.number == before + count - 1:
            await asyncio.sleep(600)
        return script(call)

    endpoint.script = stalling
    process = project.start("run", "config.toml", "-o", "out")
    wait_for(
        lambda: process.poll() is not None or len(endpoint.calls) == before + count, "the held call", 240
    )
    process.kill()
    result = project.finish(process)
    assert result.code == -9, result.stdout + result.stderr
    endpoint.script = script
