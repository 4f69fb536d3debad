"""Tests against real counterparts: `make test-real`. They install what they need; see installs.py.

Put `pytestmark = pytest.mark.usefixtures("offline")` at the top of any module that runs someone else's
program. Session fixtures (installs) then run outside the namespace, and function fixtures (servers) inside.
"""

import os
from pathlib import Path

import pytest

from tests.real import compose, containers, llama
from tests.real.installs import hub_model
from tests.real.isolation import empty_environment, loopback_only

# The first test to need an install pays for it.
_TIMEOUT_SECONDS = 900
# These have tests that take minutes. Started late, one would end the run with the other workers idle.
_LONGEST = {Path(__file__).parent / name for name in ("resume/test_chaos.py", "scale/test_memory.py")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # llama.cpp's server is given one thread, so it can share the cores.
        is_local = "small_model" in item.fixturenames and "llama_install" not in item.fixturenames
        if is_local or item.path.name == "test_quickstart.py":
            item.add_marker(pytest.mark.model)
        if item.path.is_relative_to(Path(__file__).parent) and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(_TIMEOUT_SECONDS))
    items.sort(key=lambda item: item.path not in _LONGEST)


@pytest.fixture
def offline(tmp_path_factory):
    """A loopback-only network and an empty environment for the rest of the test. Gives the scratch HOME."""
    home = tmp_path_factory.mktemp("home")
    with loopback_only(), empty_environment(home):
        yield home


@pytest.fixture(scope="session")
def small_model():
    """The folder of SmolLM2-135M-Instruct."""
    return hub_model(llama.SMALL_MODEL)


@pytest.fixture(scope="session")
def llama_install():
    return llama.install()


@pytest.fixture
def llama_server(llama_install, offline):
    """llama.cpp serving SmolLM2-135M-Instruct in all three dialects: a `llama.LlamaServer`."""
    with llama.serve(*llama_install, offline / "llama-server.log") as server:
        yield server


@pytest.fixture(scope="session")
def podman_install():
    return containers.install()


@pytest.fixture
def podman(podman_install, offline):
    """A `containers.Podman`, set up in os.environ."""
    os.environ.update(podman_install.env)
    return podman_install


@pytest.fixture(scope="session")
def compose_install():
    return compose.install()


@pytest.fixture(scope="session")
def base_images():
    """A store that nothing writes to. Podman can deadlock if one store reads another in which a build is running."""
    return containers.install("base-images")


@pytest.fixture
def compose_engine(request, base_images, compose_install, offline):
    """A `compose.NetworkedPodman`, set up in os.environ. An indirect parameter "docker" picks Docker's client."""
    with compose.engine(base_images, compose_install, getattr(request, "param", "podman")) as engine:
        os.environ.update(engine.env)
        yield engine
