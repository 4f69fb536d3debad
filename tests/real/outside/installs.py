"""verifiers v0; and OpenEnv, NeMo Gym and TextArena, each with only those of its dependencies that it imports."""

import shutil
import sys

from tests.real.installs import install_exactly, pinned, virtualenv
from tests.real.needs import cached, require

_TEXTARENA = (
    "textarena==0.7.4",
    "cloudpickle==3.1.3",
    "defusedxml==0.7.1",
    "joblib==1.6.0",
    "nltk==3.10.4",
    "python-dotenv==1.2.5",
    "regex==2027.1.3",
    "websockets==17.4",
)


def verifiers_v0():
    require(shutil.which("bwrap"), "bubblewrap is needed: apt install bubblewrap")
    return str(virtualenv("verifiers"))


def openenv():
    return virtualenv("openenv", "openenv==0.10.0", *pinned("openenv"), compiled=False) / "bin" / "python"


def nemo_gym():
    pins = ("nemo-gym==0.4.0", *pinned("nemo-gym"))
    return virtualenv("nemo-gym", *pins, python="3.12", compiled=False) / "bin" / "python"


def textarena():
    """A folder for PYTHONPATH. What vftui depends on too is left out, so that its own versions stand."""

    def build(folder):
        install_exactly(_TEXTARENA, "--python", sys.executable, "--target", folder)

    return cached("textarena", (_TEXTARENA, sys.version), build)
