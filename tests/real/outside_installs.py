"""verifiers v0; and OpenEnv, NeMo Gym and TextArena, each with only those of its dependencies that it imports."""

import shutil
import sys

from tests.real.installs import find_python, uv, virtualenv
from tests.real.needs import cached, require, run

_OPENENV = "fastapi uvicorn websockets fastmcp>=3,<4 requests jsonschema"
_TEXTARENA = "python-dotenv websockets joblib cloudpickle regex defusedxml"
_NEMO_GYM = (
    "openai==2.7.2 mcp==1.30.0 fastapi uvicorn itsdangerous aiohttp orjson hydra-core rich "
    "ray wandb pandas yappi gprof2dot pydot"
)


def verifiers_v0():
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")
    return str(virtualenv("verifiers", "verifiers==0.2.1"))


def openenv():
    return _python_with("openenv==0.10.0", _OPENENV)


def nemo_gym():
    return _python_with("nemo-gym==0.4.0", _NEMO_GYM, find_python("3.12"))


def textarena():
    """A folder for PYTHONPATH. What vftui depends on too is left out, so that its own versions stand."""
    pins = ("textarena==0.7.4", "nltk==3.10.4")

    def build(folder):
        install = (uv(), "pip", "install", "--python", sys.executable, "--target", folder)
        run(*install, "--no-deps", *pins, *_TEXTARENA.split())

    return cached("textarena", (pins, _TEXTARENA, sys.version), build)


def _python_with(pin, needs, python=None):
    def build(folder):
        run(uv(), "venv", "--no-project", "--python", python or sys.executable, folder)
        install = (uv(), "pip", "install", "--python", folder / "bin" / "python")
        run(*install, *needs.split(), cwd=folder)
        run(*install, "--no-deps", pin, cwd=folder)

    return cached(pin.partition("==")[0], (pin, needs, str(python or sys.version)), build) / "bin" / "python"
