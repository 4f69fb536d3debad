"""What every runtime must do. A module imports these tests and gives a `make_runtime` fixture."""

import asyncio
import secrets
import sys
import time

import psutil
import pytest

import vftui as vf
from tests.in_process import until
from tests.support import KEY
from vftui.runtimes.execution.foreground import sparing_servers
from vftui.runtimes.placement import Mount, Placement
from vftui.runtimes.work_folders import remove_folder, run_work_folder

DAEMON = "python3 -c 'import os, sys; os.fork() and os._exit(0); os.setsid(); os.execvp(\"sleep\", sys.argv[1:])' sleep"


def placement(**keys):
    return Placement(secrets.token_hex(8), secrets.token_hex(5), "0-0", vf.TaskData(idx=0, prompt=""), **keys)


@pytest.fixture
async def started():
    """Starts runtimes, and stops them after the test."""
    runtimes = []

    async def start(runtime):
        runtimes.append(runtime)
        await runtime.start()
        return runtime

    yield start
    for runtime in runtimes:
        await runtime.stop()
        remove_folder(run_work_folder(runtime.placement.run))


@pytest.fixture
async def runtime(make_runtime, started):
    return await started(make_runtime(placement()))


def unique_seconds():
    return f"600.{secrets.randbelow(10**12)}"


def sleepers(seconds):
    """The live `sleep SECONDS` processes, as the host sees them, in whatever namespace."""
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


async def test_run_read_and_write_share_a_folder(runtime):
    await runtime.write("in/-a $b.txt", b"\xff one")
    script = 'cat in/-a* - > out; echo "$A|$1"; echo no >&2; exit 3'
    result = await runtime.run(["sh", "-c", script, "sh", "$(id)\n*"], {"A": "b'\n$c"}, stdin=b"\0")
    assert (result.exit_code, result.stdout, result.stderr) == (3, "b'\n$c|$(id)\n*\n", "no\n")
    assert await runtime.read("out") == b"\xff one\0"
    assert (await runtime.run(["ls"], cwd="in")).stdout == "-a $b.txt\n"


async def test_a_failed_command_is_a_result(runtime):
    assert (await runtime.run(["no-such-program"])).exit_code == 127
    assert (await runtime.run(["echo", "a\0b"])).exit_code == 126
    assert (await runtime.run(["echo", "x" * 3_000_000])).exit_code == 126
    assert (await runtime.run(["sh", "-c", "mkfifo pipe; kill -9 $$"])).exit_code == 137
    with pytest.raises(FileNotFoundError):
        await runtime.read("absent")
    with pytest.raises(OSError, match="plain file"):
        await runtime.read("pipe")
    with pytest.raises(OSError, match="plain file"):
        await runtime.write("pipe", b"no one reads this")


async def test_long_input_and_large_files_pass_whole(runtime):
    data = secrets.token_bytes(11 << 20)
    assert (await runtime.run(["sh", "-c", "cat > big"], stdin=data)).exit_code == 0
    assert await runtime.read("big") == data


async def test_no_key_reaches_a_command(make_runtime, started, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    runtime = await started(
        make_runtime(placement(needs=vf.RuntimeNeeds(env={"MODE": "a b", "MY_TOKEN": "t"})))
    )
    listing = (await runtime.run(["env"])).stdout
    assert {"MODE=a b", "MY_TOKEN=t"} <= set(listing.splitlines())
    assert KEY not in listing


async def test_endless_output_keeps_its_head_and_tail(runtime):
    result = await runtime.run(["sh", "-c", "echo first; yes | head -c 5000000; echo last"], max_output=1000)
    assert (result.truncated, result.stdout[:6], result.stdout[-5:]) == (True, "first\n", "last\n")
    assert f"{5000011 - 1000} bytes cut" in result.stdout


async def test_cancelling_ends_the_whole_tree_and_no_other(make_runtime, started):
    logs = []
    runtime = await started(make_runtime(placement(log=lambda *entry: logs.append(entry))))
    ours, other = unique_seconds(), unique_seconds()
    await runtime.run_background(["sleep", other])
    script = f"echo so far >&2; {DAEMON} {ours}; env -i sleep {ours} & wait"
    running = asyncio.create_task(runtime.run(["env", "A=b", "sh", "-c", script]))
    await until(lambda: len(sleepers(ours)) == 2 and sleepers(other), "the tree to grow")
    running.cancel()
    await asyncio.wait([running])
    await until(lambda: not sleepers(ours), "the tree to end")
    assert len(sleepers(other)) == 1
    assert any(source == "stderr" and text.startswith("so far\n") for source, text in logs)


AGENT = """
import os, socket, subprocess, sys
gone, kept = sys.argv[1:]
SERVER = "import os, socket, sys; s = socket.create_server(('127.0.0.1', 0)); os.system('sleep ' + sys.argv[1])"
TALKER = "while [ ! -e stopped ]; do sleep 0.05; done; echo a log line && exec sleep $0"
own = socket.create_server(("127.0.0.1", 0))
subprocess.Popen([sys.executable, "-Sc", SERVER, kept], start_new_session=True, env={"PATH": os.defpath})
subprocess.Popen(["sleep", gone], start_new_session=True, stdin=subprocess.DEVNULL)
subprocess.Popen(["sh", "-c", f"sh -c '{TALKER}' {kept} & sleep {gone}"], stdout=subprocess.PIPE)
subprocess.Popen(["sh", "-c", f"sh -c '{TALKER}' {kept} &"])
os.system(f"sleep {gone}")
os.execvp("sleep", ["sleep", gone])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc to tell a server")
async def test_stopping_an_agent_ends_its_foreground_and_leaves_its_servers(runtime):
    gone, kept = unique_seconds(), unique_seconds()
    argv = ["sh", "-c", f'{DAEMON} {kept}; python3 -Sc "$@"; exit', "sh", AGENT, gone, kept]
    with sparing_servers(lambda: True):
        running = asyncio.create_task(runtime.run(argv, stdin=b"The prompt."))
    await until(lambda: (len(sleepers(gone)), len(sleepers(kept))) == (3, 2), "the tree to grow")
    running.cancel()
    await asyncio.wait([running])
    await runtime.write("stopped", b"")
    await until(lambda: (len(sleepers(gone)), len(sleepers(kept))) == (0, 4), "only the servers to be left")
    assert not [p for p in psutil.process_iter(["cmdline"]) if gone in (p.info["cmdline"] or ())]
    await runtime.stop()
    await until(lambda: not sleepers(kept), "the servers to end")


async def test_a_timeout_gives_the_output_so_far(runtime):
    seconds, began = unique_seconds(), time.monotonic()
    await runtime.run(["true"])
    timeout = 0.5 + 4 * (time.monotonic() - began)
    result = await runtime.run(
        ["env", "-i", "/bin/sh", "-c", f"echo so far; sleep {seconds} & wait"], timeout=timeout
    )
    assert (result.timed_out, result.exit_code, result.stdout) == (True, 137, "so far\n")
    await until(lambda: not sleepers(seconds), "the child to end")


async def test_the_background_lives_until_the_runtime_stops(runtime):
    seconds = unique_seconds()
    await runtime.run(["sh", "-c", f"mkdir locked; touch locked/f; chmod 500 locked; sleep {seconds} &"])
    await runtime.run_background(
        ["sh", "-c", f'echo "$1 $A" >&2; exec sleep {seconds}', "sh", "$HOME;"], {"A": "b"}, "l/a b"
    )
    await until(lambda: len(sleepers(seconds)) == 2)
    assert await runtime.read("l/a b") == b"$HOME; b\n"
    with pytest.raises(vf.SandboxError, match="there is no program 'no-such-program'"):
        await runtime.run_background(["no-such-program"])
    await runtime.stop()
    await until(lambda: not sleepers(seconds), "the servers to end")
    left = {path.name for path in run_work_folder(runtime.placement.run).glob("*")}
    assert left <= {"containers"}  # An empty mark of the run's, for a later clean-up.


async def test_an_attempt_starts_empty_at_the_same_path(make_runtime, started):
    place, seen = placement(), []
    for _ in range(2):
        runtime = await started(make_runtime(place))
        seen.append((await runtime.run(["sh", "-c", "pwd; ls; touch mark"])).stdout)
        async with runtime.sibling("grader", vf.RuntimeNeeds()) as sibling:
            assert (await sibling.run(["ls"])).stdout == ""
        await runtime.stop()
    assert seen[0] == seen[1]
    assert seen[0].count("\n") == 1


async def test_a_mount_and_the_port_let_through_are_in_reach(make_runtime, started, tmp_path):
    async def answer(reader, writer):
        writer.write(b"%d" % len(await reader.readuntil(b"\n")) * 100_000)
        await writer.drain()
        writer.close()

    client = tmp_path / "a, b" / "client.py"
    client.parent.mkdir()
    client.write_text(
        "import socket, sys\n"
        "links = [socket.create_connection(('127.0.0.1', int(sys.argv[1]))) for _ in range(3)]\n"
        "for size, link in enumerate(links, 1): link.sendall(b'x' * size + b'\\n')\n"
        "print([(data[:1], len(data)) for link in links for data in [link.makefile('rb').read()]])"
    )
    mount = Mount(client.parent, "/opt/vftui/tool")
    runtime = await started(make_runtime(placement(mounts=(mount,))))
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await runtime.let_through(port)
        result = await runtime.run(["python3", f"{runtime.path_of(mount)}/client.py", str(port)])
    assert result.stdout == "[(b'2', 100000), (b'3', 100000), (b'4', 100000)]\n", result.stderr


async def test_a_view_has_its_own_variables_and_the_same_files(runtime):
    runtime.env = {"A": "task", "B": "task"}
    view, show = runtime.with_env({"B": "view"}), ["sh", "-c", 'echo "$A,$B" | tee -a seen']
    assert (await runtime.run(show, {"A": "own"})).stdout == "own,task\n"
    assert (await view.run(show)).stdout == ",view\n"
    assert await runtime.read("seen") == b"own,task\n,view\n"
    assert await view.alive()


async def test_a_read_can_be_capped(runtime):
    await runtime.write("five", b"12345")
    assert await runtime.read("five", max_bytes=5) == b"12345"
    for most in (0, 4):
        with pytest.raises(vf.SandboxError, match=f"over the {most} bytes"):
            await runtime.read("five", most)


async def test_an_open_process_answers_as_it_goes_and_takes_signals(runtime):
    runtime.env = {"A": "task"}
    script = 'trap "echo bye >&2; exit 7" TERM; read -r line; echo "$A $line"; while :; do sleep 0.05; done'
    process = await runtime.open_process(["sh", "-c", script])
    await process.write(b"hello\n")
    assert (await anext(process.stdout), await process.poll()) == (b"task hello\n", None)
    await process.terminate()
    assert (await process.wait(), await process.poll()) == (7, 7)
    assert [piece async for piece in process.stderr] == [b"bye\n"]
    seconds = unique_seconds()
    process = await runtime.open_process(["sh", "-c", f"sleep {seconds}; true"])
    await until(lambda: sleepers(seconds))
    await process.kill()
    assert await process.wait() == 137
    await until(lambda: not sleepers(seconds))
