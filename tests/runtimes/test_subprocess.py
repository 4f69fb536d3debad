import asyncio
import secrets

import psutil
import pytest

import vftui as vf
from tests.support import KEY, wait_for
from vftui.runtimes.base import Placement
from vftui.runtimes.subprocess import SubprocessConfig, SubprocessRuntime
from vftui.runtimes.work_folders import remove_folder, run_work_folder


@pytest.fixture
async def runtime():
    placement = Placement(secrets.token_hex(8), secrets.token_hex(5), "0-0", vf.TaskData(idx=0, prompt=""))
    runtime = SubprocessRuntime(SubprocessConfig(), placement)
    await runtime.start()
    yield runtime
    await runtime.stop()
    remove_folder(run_work_folder(placement.run))


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_run_read_and_write_share_a_folder(runtime):
    await runtime.write("in/put.txt", b"\xff one")
    result = await runtime.run(
        ["sh", "-c", 'cat in/put.txt - > out; echo "$A"; echo no >&2; exit 3'], {"A": "b"}, stdin=b"\0"
    )
    assert (result.exit_code, result.stdout, result.stderr) == (3, "b\n", "no\n")
    assert await runtime.read("out") == b"\xff one\0"
    with pytest.raises(FileNotFoundError):
        await runtime.read("absent")
    assert (await runtime.run(["no-such-program"])).exit_code == 127


async def test_no_key_reaches_a_command(runtime):
    listing = (await runtime.run(["env"])).stdout
    assert "PATH=" in listing
    assert KEY not in listing


async def test_endless_output_keeps_its_head_and_tail(runtime):
    result = await runtime.run(["sh", "-c", "echo first; yes | head -c 5000000; echo last"], max_output=1000)
    assert result.truncated
    assert result.stdout.startswith("first\n")
    assert result.stdout.endswith("last\n")
    assert f"{5000011 - 1000} bytes cut" in result.stdout


DAEMON = (
    "python3 -c 'import os, time; os.fork() and os._exit(0); os.setsid()"
    + "; print(os.getpid(), flush=True); time.sleep(600)'"
)


async def test_cancelling_ends_the_whole_tree(runtime):
    command = f"{DAEMON} > pids; env -i sleep 600 & echo $! > more; wait"
    running = asyncio.create_task(runtime.run(["sh", "-c", command]))
    pids = []
    while len(pids) < 2:
        pids = (await runtime.run(["cat", "pids", "more"])).stdout.split()
    running.cancel()
    await asyncio.wait([running])
    wait_for(lambda: all(map(is_gone, pids)), "the tree to end")


async def test_a_timeout_gives_the_output_so_far(runtime):
    result = await runtime.run(["sh", "-c", "sleep 600 & echo $!; wait"], timeout=1)
    assert (result.timed_out, result.exit_code) == (True, 137)
    wait_for(lambda: is_gone(result.stdout), "the child to end")


async def test_a_background_server_lives_until_the_runtime_stops(runtime):
    pid = (
        await runtime.run(["sh", "-c", "mkdir locked; touch locked/f; chmod 500 locked; sleep 600 & echo $!"])
    ).stdout
    assert not is_gone(pid)
    await runtime.stop()
    assert not runtime.workdir.exists()
    wait_for(lambda: is_gone(pid), "the server to end")
