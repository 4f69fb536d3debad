import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# A failed assertion in a shared helper shows its values only if the helper is named before its import.
pytest.register_assert_rewrite(*(f"tests.{path.stem}" for path in Path(__file__).parent.iterdir()))

from tests.endpoint import Endpoint  # noqa: E402
from tests.support import KEY, Project, solve  # noqa: E402

# A suite started in a shell's background ignores SIGINT, and the programs that it interrupts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Textual and the SDKs make so many small objects that looking for cycles would take a fifth of the time.
gc.set_threshold(100_000, 20, 20)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _scratch_homes(tmp_path_factory):
    """One folder for them all, since `mktemp` reads every name beside the one it makes."""
    return tmp_path_factory.mktemp("vftui-homes")


@pytest.fixture(autouse=True)
def _scratch_home(_scratch_homes, monkeypatch):
    """Code that runs in the test's own process must not touch the user's files either."""
    monkeypatch.setenv("VFTUI_HOME", tempfile.mkdtemp(dir=_scratch_homes))
    monkeypatch.setenv("TEST_KEY", KEY)
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _patient_connections(monkeypatch):
    """On a busy machine, importing an SDK can hold a test's loop so long that a connection would time out."""
    monkeypatch.setattr("vftui.clients.transport._CONNECT_SECONDS", 120)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def endpoint():
    """Answers arithmetic rightly, until a test sets `endpoint.script`."""
    with Endpoint(solve, key=KEY) as endpoint:
        yield endpoint


def pytest_collection_finish():
    gc.freeze()  # What was imported stays, so no collection needs to look at it.


def pytest_sessionfinish():
    gc.freeze()
