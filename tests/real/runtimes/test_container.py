import asyncio
import secrets

import pytest

import vftui as vf
from tests.real.containers import BARE, BASE
from tests.real.runtimes.isolated import *  # noqa: F403
from tests.runtimes import conformance
from tests.runtimes.conformance import *  # noqa: F403
from tests.runtimes.conformance import placement
from vftui.runtimes.container.runtime import ContainerConfig, ContainerRuntime
from vftui.runtimes.placement import Placement

pytestmark = pytest.mark.usefixtures("podman")


def container(placement, **keys):
    return ContainerRuntime(ContainerConfig(**{"image": BASE, "network": False} | keys), placement)


@pytest.fixture
def make_runtime():
    return container


@pytest.fixture
def runtime_table():
    return {"type": "container", "image": BASE, "network": False}


@pytest.fixture
def leftovers(podman):
    return podman.containers


@pytest.fixture
def kill_runtime(podman):
    return lambda runtime, inside: podman("kill", runtime.container)


async def test_the_sidecar_carries_the_port_too(started, tmp_path, podman):
    made = []

    def make(placement):
        made.append(container(placement, relay="sidecar", relay_image=BASE))
        return made[0]

    await conformance.test_a_mount_and_the_port_let_through_are_in_reach(make, started, tmp_path)
    assert len(podman.containers(made[0].placement.run)) == 2
    await made[0].stop()
    assert podman.containers(made[0].placement.run) == []


async def test_an_image_without_python_reaches_the_proxy(started, endpoint):
    runtime = await started(container(placement(), image=BARE))
    assert (await runtime.run(["python3"])).exit_code == 127
    ask = ["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", f"{endpoint.url}/models"]
    assert (await runtime.run(ask)).stdout == "000"
    await runtime.let_through(int(endpoint.url.split(":")[2].split("/")[0]))
    assert (await runtime.run(ask)).stdout in ("200", "401")


async def test_an_image_is_built_once_for_all_who_want_it(started, tmp_path, podman):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {BASE}\nWORKDIR /srv\nRUN echo {secrets.token_hex()} && cat /proc/sys/kernel/random/uuid > built\n"
        'USER nobody\nENTRYPOINT ["sh", "-c", "echo ran > /tmp/entry; exec \\"$@\\"", "sh"]\n'
    )
    notes, first = [[], [], []], placement()
    needs = vf.RuntimeNeeds(build=tmp_path, keep_entrypoint=True)
    places = [
        Placement(first.owner, first.run, f"0-{n}", first.task, notes[n].append, needs=needs)
        for n in range(3)
    ]
    runtimes = await asyncio.gather(*(started(container(place, image=None)) for place in places))
    seen = {
        (await runtime.run(["sh", "-c", "cat built /tmp/entry; whoami; pwd"])).stdout for runtime in runtimes
    }
    [lines] = [text.split() for text in seen]
    assert lines[1:] == ["ran", "nobody", "/srv"]
    assert all(note[-2:] == ["build", None] for note in notes)
    assert (await runtimes[0].run(["whoami"], user="root")).stdout == "root\n"


async def test_a_failed_build_says_why(started, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE}\nRUN echo no-such-$((6 * 7)) >&2; false\n")
    with pytest.raises(vf.SandboxError, match=r"(?s)cannot build the image.*no-such-42"):
        await started(container(placement(needs=vf.RuntimeNeeds(build=tmp_path)), image=None))


async def test_memory_and_cpu_limits_hold(started, podman):
    runtime = await started(container(placement(needs=vf.RuntimeNeeds(memory=4, cpu=0.5)), memory=0.1))
    assert (await runtime.run(["python3", "-c", "b'x' * 20_000_000"])).exit_code == 0
    assert (await runtime.run(["python3", "-c", "b'x' * 400_000_000"])).exit_code == 137
    assert podman("inspect", "--format", "{{.HostConfig.NanoCpus}}", runtime.container).strip() == "500000000"


async def test_too_many_processes_end_the_rollout(started, podman):
    failures = []
    runtime = await started(container(placement(fail=failures.append), processes=20))
    assert (await runtime.run(["sh", "-c", "sleep 0.1 & sleep 0.1"])).exit_code == 0
    with pytest.raises(vf.SandboxError, match=r"20 processes and threads\. harness\.runtime\.processes"):
        await runtime.run(["sh", "-c", "(for n in $(seq 30); do sleep 5 & done) 2>/dev/null; exit 0"])
    assert len(failures) == 1


async def test_a_container_that_outlives_its_engine_is_found_by_its_label(started, podman):
    dead, live = placement(), await started(container(placement()))
    labels = (f"--label=vftui.owner={dead.owner}", f"--label=vftui.run={dead.run}")
    podman("run", "--detach", *labels, BASE, "sleep", "600")
    assert await ContainerRuntime.remove_leftovers([dead.owner]) == 1
    assert podman.containers(dead.run) == []
    assert (await live.run(["true"])).exit_code == 0
