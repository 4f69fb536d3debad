"""Fixtures for running one config under the real verifiers 0.4.0 and under vftui."""

import os

import pytest

from tests.real.installs import uv, virtualenv
from tests.real.needs import cached, run
from tests.real.parity.comparison import Comparison

_PREPARE_ITS_HARNESS = """
import asyncio
from verifiers.v1.harnesses.null import NullHarness, NullHarnessConfig
from verifiers.v1.runtimes import SubprocessConfig, provision_runtime

async def main():
    async with provision_runtime(SubprocessConfig()) as runtime:
        await NullHarness(NullHarnessConfig(id="null")).setup(runtime)

asyncio.run(main())
"""


@pytest.fixture(scope="session")
def verifiers_04():
    return virtualenv("verifiers-0.4")


@pytest.fixture(scope="session")
def verifiers_variables(verifiers_04):
    """With these, its `null` and `bash` harnesses start without a network."""

    def variables(folder):
        return {
            # It keeps its harness's script under HOME, and uv knows a script's environment by that path.
            "HOME": str(folder / "home"),
            "PATH": f"{folder / 'bin'}:{verifiers_04 / 'bin'}:/usr/bin:/bin",
            "UV_CACHE_DIR": str(folder / "cache"),
            "UV_PYTHON": str((verifiers_04 / "bin" / "python").resolve()),
        }

    def warm_up(folder):
        (folder / "bin").mkdir(parents=True)
        program = folder / "bin" / "uv"
        program.symlink_to(uv())
        run(verifiers_04 / "bin" / "python", "-c", _PREPARE_ITS_HARNESS, env=os.environ | variables(folder))
        # Before each run it resolves the script's dependencies again, which needs the network.
        program.unlink()
        program.write_text(f'#!/bin/sh\n[ "$1 $2" = "sync --script" ] || exec {uv()} "$@"\n')
        program.chmod(0o755)

    return variables(cached("verifiers-0.4-harness", (verifiers_04.name, uv()), warm_up))


@pytest.fixture
def both(verifiers_04, verifiers_variables, project, offline):
    """A `Comparison`. Call it with a script for the endpoint and a config."""
    return Comparison(verifiers_04, verifiers_variables, project, offline)
