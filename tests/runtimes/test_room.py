"""The queue for room on a container engine's machine. tests/real/runtimes/test_room.py runs containers through it."""

import asyncio
import fcntl
import sys

import pytest

from tests.runtimes.conformance import placement
from vftui.core.clock import time_limit
from vftui.runtimes.container import shared_queue
from vftui.runtimes.container.engine import Machine
from vftui.runtimes.container.room import Size, reserve_room
from vftui.runtimes.queueing import Queueing

MACHINE = Machine("box", cpus=4, memory=8)
OTHER_PROCESS = """
import asyncio, sys
import vftui as vf
from vftui.runtimes.container.engine import Machine
from vftui.runtimes.container.room import Size, reserve_room
from vftui.runtimes.placement import Placement
from vftui.runtimes.queueing import Queueing

async def main():
    queueing = Queueing(lambda: True)
    place = Placement("o", "r", "0", vf.TaskData(idx=0, prompt=""), print, queueing=queueing)
    await reserve_room(Machine("box", cpus=4, memory=8), Size(3, 1), place)
    print("granted")
    sys.stdin.read()

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("VFTUI_HOME", str(tmp_path))


class Container:
    def __init__(self, cpu, memory=1, agent=None, **terms):
        self.agent, self.note = agent or Queueing(**{"waits_for_room": lambda: True} | terms), None
        place = placement(report=lambda note: setattr(self, "note", note), queueing=self.agent)
        self.task = asyncio.create_task(reserve_room(MACHINE, Size(cpu, memory), place))

    async def waits(self, note):
        async with asyncio.timeout(30):
            while self.note != note:
                assert not self.task.done()
                await asyncio.sleep(0.01)

    async def starts(self):
        await asyncio.wait_for(self.task, 30)
        assert self.note is None
        return self

    def ends(self):
        self.task.result()()


async def test_small_containers_do_not_pass_a_large_one_which_then_runs_alone():
    first, huge, small = Container(1), Container(1, memory=16), Container(0.5)
    await first.starts()
    await huge.waits("queued to run alone: needs 1 CPU, 16 GB; the machine has 4 CPUs, 8 GB")
    await small.waits("queued behind others: needs 0.5 CPUs, 1 GB; free: 3 CPUs, 7 GB")
    first.ends()
    await huge.starts()
    await small.waits("queued: needs 0.5 CPUs, 1 GB; free: 0 CPUs, 0 GB")
    huge.ends()
    (await small.starts()).ends()


async def test_memory_counts_and_a_cancelled_wait_lets_the_next_go():
    first, second, third = Container(1, memory=5), Container(1, memory=5), Container(1, memory=3)
    await second.waits("queued: needs 1 CPU, 5 GB; free: 3 CPUs, 3 GB")
    second.task.cancel()
    (await third.starts()).ends()
    first.ends()


async def test_a_verifier_uses_its_agents_room_and_a_larger_one_goes_before_new_rollouts():
    one, two, new = await Container(2).starts(), await Container(2).starts(), Container(1)
    (await Container(2, agent=one.agent).starts()).ends()
    larger = Container(4, agent=one.agent)
    await larger.waits("queued: needs 4 CPUs, 1 GB; free: 0 CPUs, 6 GB")
    two.ends()
    await larger.starts()
    await new.waits("queued: needs 1 CPU, 1 GB; free: 0 CPUs, 7 GB")
    larger.ends()
    (await new.starts()).ends()
    one.ends()


async def test_episodes_that_all_wait_for_a_second_agent_go_on_one_at_a_time():
    firsts = [await Container(2, episode=name).starts() for name in "ab"]
    a, b = (Container(2, episode=name) for name in "ab")
    await a.starts()
    await b.waits("queued: needs 2 CPUs, 1 GB; free: 0 CPUs, 5 GB")
    a.ends()
    firsts[0].ends()
    (await b.starts()).ends()
    firsts[1].ends()


async def test_nothing_starts_during_a_pause():
    paused = [True]
    held = Container(1, is_paused=lambda: bool(paused))
    await held.waits("paused")
    paused.clear()
    (await held.starts()).ends()


async def test_with_a_set_concurrency_a_container_starts_at_once_and_still_counts():
    chosen = [await Container(3, waits_for_room=lambda: False).starts() for _ in range(2)]
    other = Container(1)
    await other.waits("queued: needs 1 CPU, 1 GB; free: 0 CPUs, 6 GB")
    for each in chosen:
        each.ends()
    (await other.starts()).ends()


async def test_no_enclosing_time_limit_counts_the_wait():
    first = await Container(4).starts()
    asyncio.get_running_loop().call_later(0.6, first.ends)
    async with time_limit(60), time_limit(0.4):
        give_back = await reserve_room(MACHINE, Size(1, 1), placement(queueing=Queueing(lambda: True)))
    give_back()


async def test_processes_share_the_machine_in_turn_and_a_killed_one_gives_its_room_back(tmp_path, caplog):
    first = await Container(2).starts()
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    other = await asyncio.create_subprocess_exec(sys.executable, "-u", "-c", OTHER_PROCESS, **pipes)
    try:
        assert await other.stdout.readline() == b"queued: needs 3 CPUs, 1 GB; free: 2 CPUs, 7 GB\n"
        second = Container(2)
        await second.waits("queued behind others: needs 2 CPUs, 1 GB; free: 2 CPUs, 7 GB")
        first.ends()
        await other.stdout.readuntil(b"granted\n")
        await second.waits("queued: needs 2 CPUs, 1 GB; free: 1 CPU, 7 GB")
    finally:
        other.kill()
        await other.wait()
    (await second.starts()).ends()
    assert not list(tmp_path.rglob("*.entry"))
    assert caplog.text.count("another vftui run is using 3 CPUs, 1 GB") == 1


async def test_a_process_that_was_suspended_with_the_lock_does_not_hold_the_others_up(tmp_path, monkeypatch):
    (await Container(1).starts()).ends()
    with next(tmp_path.rglob("lock")).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr(shared_queue, "_SILENT_SECONDS", 0.1)
        (await Container(1).starts()).ends()


async def test_a_home_that_cannot_be_written_still_gives_a_queue(tmp_path):
    (tmp_path / "room").touch()
    first, second = await Container(4).starts(), Container(1)
    await second.waits("queued: needs 1 CPU, 1 GB; free: 0 CPUs, 7 GB")
    first.ends()
    (await second.starts()).ends()


DESKTOP = {"Name": "docker-desktop", "NCPU": 4, "MemTotal": 8 << 30, "CpuCfsQuota": True, "MemoryLimit": True}
ROOTLESS = {"hostname": "laptop", "cpus": 4, "memTotal": 8 << 30}


@pytest.mark.parametrize(
    ("info", "cpu", "memory"),
    [
        (DESKTOP, 4, 2),
        (DESKTOP | {"CpuCfsQuota": False}, None, 2),
        ({"host": ROOTLESS | {"cgroupControllers": ["cpu", "memory", "pids"]}}, 4, 2),
        ({"host": ROOTLESS | {"cgroupControllers": ["memory", "pids"]}}, None, 2),
        ({"host": ROOTLESS | {"cgroupControllers": None}}, None, None),
    ],
)
def test_only_the_limits_that_an_engine_can_set_are_asked_for(info, cpu, memory):
    machine = Machine.from_info(info)
    assert (machine.cpus, machine.memory) == (4, 8)
    assert (machine.cpu_limit(64), machine.memory_limit(2)) == (cpu, memory)
