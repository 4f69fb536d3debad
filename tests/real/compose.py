"""An engine with networks and a compose program, for one test.

It has a store of its own, and reads the base images from a second, shared one. Tests take turns to have
one: root's Podman has one DNS server for all its stores, and each test has its own network namespace.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.real.containers import Podman
from tests.real.installs import conda_forge, virtualenv
from tests.real.needs import CACHE, require
from tests.support import wait_for

_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]

[network]
network_backend = "netavark"
network_config_dir = "{folder}/networks"

[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/libpod"
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{folder}/graph"
runroot = "{folder}/run"

[storage.options]
additionalimagestores = ["{images}"]
"""


@dataclass
class Programs:
    podman_compose: Path
    docker: Path
    docker_compose: Path


def install():
    for helper in ("netavark", "aardvark-dns"):
        found = shutil.which(helper, path="/usr/lib/podman:/usr/libexec/podman")
        require(found, f"{helper} is needed: apt install {helper} iptables")
    return Programs(
        virtualenv("podman-compose") / "bin/podman-compose",
        conda_forge("docker-cli", "docker-cli=27.5.1") / "bin/docker",
        conda_forge("docker-compose", "docker-compose=5.5.1") / "bin/docker-compose",
    )


class NetworkedPodman(Podman):
    def leftovers(self):
        """The names of all its containers, networks and volumes."""
        networks = set(self("network", "ls", "--format", "{{.Name}}").split()) - {"podman"}
        containers = self("ps", "--all", "--external", "--format", "{{.Names}}").split()
        return sorted([*containers, *networks, *self("volume", "ls", "--quiet").split()])


@contextmanager
def engine(shared, programs, client):
    """`client` is "podman", or "docker" for Docker's own programs against Podman's service."""
    # A short path, for the sockets in it.
    folder = Path(tempfile.mkdtemp(prefix="vftui-tests-"))
    images = Path(shared.env["CONTAINERS_CONF"]).with_name("graph")
    (folder / "containers.conf").write_text(_SETTINGS.format(folder=folder))
    (folder / "storage.conf").write_text(_STORAGE.format(folder=folder, images=images))
    (folder / "bin").mkdir()
    podman = NetworkedPodman(
        {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "DOCKER_HOST": f"unix://{folder}/api.sock",
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }
    )
    with ExitStack() as stack:
        fcntl.flock(stack.enter_context((CACHE / "compose-engine.lock").open("w")), fcntl.LOCK_EX)
        stack.callback(_remove, podman, folder)
        if client == "docker":
            podman.env |= {"DOCKER_CONFIG": str(folder), "DOCKER_BUILDKIT": "0"}
            (folder / "bin/docker").symlink_to(programs.docker)
            (folder / "cli-plugins").mkdir()
            (folder / "cli-plugins/docker-compose").symlink_to(programs.docker_compose)
            command = ["podman", "system", "service", "--time=0", podman.env["DOCKER_HOST"]]
            service = stack.enter_context(subprocess.Popen(command, env=os.environ | podman.env))
            stack.callback(service.terminate)
            wait_for((folder / "api.sock").exists, "Podman's service")
        else:
            (folder / "bin/podman-compose").symlink_to(programs.podman_compose)
        yield podman


def _remove(podman, folder):
    podman("rm", "--all", "--force", "--depend", "--time=0")
    # Podman's service keeps a monitor of each finished command for five minutes, even once its container is gone.
    for process in psutil.process_iter(["name", "cmdline"]):
        if process.info["name"] == "conmon" and any(
            f"{folder}/" in word for word in process.info["cmdline"] or ()
        ):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    subprocess.run(["umount", "--lazy", folder / "graph/overlay"], capture_output=True)
    shutil.rmtree(folder, ignore_errors=True)
