"""Pulls and builds: their queue, their time limit, and what they leave."""

import hashlib
import json
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from tests.real.containers import BARE, BASE
from tests.real.runtimes.queued_tasks import *  # noqa: F403
from tests.real.runtimes.queued_tasks import SOLVE, configure, notes, prompts, write_task
from tests.support import wait_for
from vftui.runtimes.container.images import PULLS_AT_ONCE

OCI = "application/vnd.oci.image"


def described(kind, data):
    return {"mediaType": kind, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}


@pytest.fixture
def registry(podman, project):
    """A registry on loopback. It never answers for the first images that it is asked for, and then serves BASE's layer,
    which the engine already has, under any name."""
    layers = json.loads(podman("image", "inspect", BASE))[0]["RootFS"]["Layers"]
    platform = json.loads(podman("info", "--format", "json"))["host"]["arch"]
    own = {"Env": ["PATH=/usr/bin:/bin"], "Labels": {"test": secrets.token_hex()}}
    rootfs = {"type": "layers", "diff_ids": layers}
    config = json.dumps({"architecture": platform, "os": "linux", "config": own, "rootfs": rootfs}).encode()
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": described(f"{OCI}.config.v1+json", config),
        "layers": [{"mediaType": f"{OCI}.layer.v1.tar", "digest": layer, "size": 1} for layer in layers],
    }
    asked, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            image, is_manifest, _ = self.path.partition("/manifests/")
            if is_manifest and image not in asked:
                asked.append(image)
            if image in asked[:PULLS_AT_ONCE]:
                closing.wait()
                return
            body = json.dumps(manifest).encode() if is_manifest else config
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.address, server.asked = f"127.0.0.1:{server.server_port}", asked
        settings = f'[[registry]]\nlocation = "{server.address}"\ninsecure = true\n'
        project.env["CONTAINERS_REGISTRIES_CONF"] = str(project.write("registries.conf", settings))
        yield server
        closing.set()
        server.shutdown()
    podman("rmi", "--force", "--ignore", manifest["config"]["digest"])


def working_containers(podman, base):
    names = podman("ps", "--external", "--format", "{{.Names}}").split()
    return [name for name in names if name.startswith(f"{base.partition('/')[2]}-working-container")]


def running(word):
    found = psutil.process_iter(["cmdline", "status"])
    return [each for each in found if each.info["cmdline"] == ["sleep", word]]


@pytest.fixture
def own_base(podman):
    """A name for BASE that only this test uses, so its working containers can be told from any other's."""
    podman("tag", BASE, name := f"localhost/base{secrets.token_hex(4)}")
    yield name
    podman("untag", name, name)


def test_pulls_neither_begin_nor_time_out_together(project, model, registry):
    names = "abcde"
    for name in names:
        write_task(project, name, docker_image=f"{registry.address}/{name}:1", build_timeout_sec=20)
    configure(project, model, max_concurrent=len(names))
    process = project.start("run", "config.toml", "--json", "-o", "out")
    rows = ["pull"] * 3 + ["queued to pull: 3 at a time"] * 2
    wait_for(lambda: sorted(map(str, notes(project))) == rows and registry.asked[2:], "the queue")
    assert len(registry.asked) == 3

    counts = project.finish(process).json["rollouts"]
    errors = [one["error"]["message"] for one in project.rollouts() if one["error"]]
    assert (counts["errored"], counts["scored"]) == (3, 2), errors
    assert all("the pull of the image" in error and "timed out after 20s" in error for error in errors)


def test_force_build_gives_a_new_build_once_the_base_image_has_changed(project, model, podman, own_base):
    dockerfile = f"FROM {own_base}\nRUN echo {own_base} $(cat /proc/sys/kernel/random/uuid) > /built\n"
    write_task(project, "a", dockerfile, docker_image="localhost/never-pulled")

    def built():
        flags = ("--taskset.path", "tasks", "--taskset.force_build", "true", "--json")
        result = project.vftui("debug", "harbor", *flags, "-x", "cat /built; command -v python3; true")
        return result.json["tasks"][0]["stdout"]

    first = built()
    assert "python3" in first
    assert built() == first
    podman("tag", BARE, own_base)
    changed = built()
    assert own_base in changed
    assert "python3" not in changed


def test_a_build_that_runs_out_of_time_shows_its_output_leaves_nothing_and_costs_no_other_rollout(
    project, model, podman, own_base
):
    seconds = f"600.{secrets.randbelow(10**9)}"
    slow = write_task(project, "slow", f"FROM {own_base}\nRUN echo began-$((6 * 7)); sleep {seconds}\n")
    (slow / "task.toml").write_text("[environment]\nbuild_timeout_sec = 8\n")
    write_task(project, "done", build_timeout_sec=600, more="[agent]\ntimeout_sec = 600\n")
    configure(project, model)
    project.run()
    done, failed = project.rollouts()
    assert (done["reward"], failed["error"]["phase"]) == (1, "boot")
    for part in ("timed out after 8s", "taskset.build_timeout_multiplier", "began-42"):
        assert part in failed["error"]["message"]
    assert (working_containers(podman, own_base), running(seconds)) == ([], [])

    process = project.start("resume", "out", "--taskset.build_timeout_multiplier", "50")
    [step] = wait_for(lambda: running(seconds), "the second build")
    process.kill()
    process.wait()
    # As if the whole terminal had been killed: the step is left with no parent that vftui could know it by.
    for ancestor in step.parents():
        with suppress(psutil.NoSuchProcess):
            if ancestor.name() == "podman" and "build" in ancestor.cmdline():
                ancestor.kill()
    assert working_containers(podman, own_base)
    assert project.vftui("clean").code == 0
    assert working_containers(podman, own_base) == []
    wait_for(lambda: not running(seconds), "the step to end")
    assert prompts(model) == ["done"]
    assert project.sql("SELECT attempt, reward FROM rollouts ORDER BY id")[0] == (1, 1)


def test_more_time_for_the_agent_replays_only_the_rollouts_that_ran_out_of_it(project, model):
    write_task(project, "quick", more="[agent]\ntimeout_sec = 600\n")
    write_task(project, "slow", more="[agent]\ntimeout_sec = 3\n")
    model.script = lambda call: SOLVE if call.prompt == "quick" else f"sleep 4; {SOLVE}"
    configure(project, model)
    assert project.run().json["reward"]["mean"] == 0.5
    assert project.vftui("resume", "out", "--taskset.verifier_timeout_multiplier", "2").code == 0

    refused = project.vftui("resume", "out", "--taskset.timeout_multiplier", "100")
    assert (refused.code, "data:" in refused.stderr, "stored replies" in refused.stderr) == (2, False, True)
    project.vftui("resume", "out", "--taskset.timeout_multiplier", "100", "--rerun-changed")
    assert project.sql("SELECT attempt, reward FROM rollouts ORDER BY id") == [(1, 1), (2, 1)]
    assert sorted(prompts(model)) == ["quick", "slow"]
