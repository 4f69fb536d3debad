"""The channel to a child process, with children that cannot import vftui."""

import asyncio
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import wait_for
from vftui.core.child.process import SCRIPT_RUNNER, ChildProcess

CHILD = """
import os, re, sys, threading
from vftui.core.child.channel import Channel

print('{"printed": "as it is imported"}', flush=True)

def main(channel: Channel):
    def double(request):
        channel.reply(request, value=2 * channel.request(value=request["value"]).result()["value"])

    while request := channel.receive():
        if "value" in request:
            threading.Thread(target=double, args=[request]).start()
        elif "cancel" in request:
            channel.send(cancelled=True)
        elif "die" in request:
            sys.exit("out of luck")
        elif "hang" in request:
            channel.send(pid=os.getpid())
            re.match("(a*)*b", "a" * 99)  # It holds the GIL.
"""
PARENT = """
import sys, time
from vftui.core.child.process import ChildProcess

child = ChildProcess(sys.argv[1:])
child.send(hang=True)
print(child.receive()["pid"], flush=True)
time.sleep(99)
"""


@pytest.fixture
def argv(tmp_path):
    (tmp_path / "child.py").write_text(CHILD)
    return [sys.executable, "-I", "-S", SCRIPT_RUNNER, tmp_path / "child.py"]


async def test_requests_go_both_ways_at_once_and_a_death_is_described(argv):
    child, all_asked = ChildProcess(argv), asyncio.Barrier(20)

    async def add_one(request):
        await all_asked.wait()
        return {"value": request["value"] + 1}

    async with child.serving(add_one):
        replies = await asyncio.gather(*(child.request(value=value) for value in range(20)))
        assert [reply["value"] for reply in replies] == list(range(2, 42, 2))
        assert [await child.request(die=True), await child.request(value=1)] == [None, None]
    assert child.describe_exit() == (
        'ended with status 1. Its log ends:\n  {"printed": "as it is imported"}\n  out of luck'
    )


async def test_the_child_hears_of_a_cancellation_and_a_handlers_error_ends_it(argv):
    async def fail(message):
        raise LookupError(*message)

    child = ChildProcess(argv)
    async with child.serving(fail):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child.request(ignored=True), 0.01)
        with pytest.raises(LookupError, match="cancelled"):
            await child.wait()
        assert not child.is_connected


def test_a_stuck_child_ends_when_it_is_closed(argv):
    child = ChildProcess(argv)
    child.send(hang=True)
    assert child.receive()
    child.close()
    assert child.exit_code == -signal.SIGTERM


def test_a_stuck_child_ends_when_its_parent_is_killed(argv):
    with subprocess.Popen([sys.executable, "-c", PARENT, *argv], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended, "the child to end", timeout=10)
