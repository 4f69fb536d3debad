import pytest

from tests.real import installs
from tests.real.inspect_tasks.support import Bench


@pytest.fixture(scope="session")
def inspect_venv():
    return installs.inspect()


@pytest.fixture
def bench(inspect_venv, offline, project, endpoint):
    """Runs a task under vftui or under Inspect itself, in a loopback-only network."""
    return Bench(inspect_venv, project, endpoint)
