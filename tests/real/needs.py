"""What the tests here need from the machine: `require` it, or build it once into the cache.

The cache is $VFTUI_TEST_CACHE, else ~/.cache/vftui-tests. It may be deleted between runs.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

# Read at import, because a test's body runs with an empty environment.
IN_CI = os.environ.get("CI") == "true"
CACHE = Path(os.environ.get("VFTUI_TEST_CACHE") or Path.home() / ".cache" / "vftui-tests").absolute()
CHECKOUT = Path(__file__).resolve().parents[2]


def require(condition, why):
    """Skip the test unless the condition holds. With CI=true, fail it."""
    if not condition:
        if IN_CI:
            pytest.fail(why, pytrace=False)
        pytest.skip(why)


def run(*command, **options):
    """Run a program and return its stdout. If it fails, so does the test, with the end of its output."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        output = (done.stdout + done.stderr)[-4000:]
        pytest.fail(f"{' '.join(words)} exited with {done.returncode}:\n{output}", pytrace=False)
    return done.stdout


def cached(name, recipe, build):
    """The folder that `build(folder)` creates, built again only when `repr(recipe)` changes.

    It is built in place, since environments cannot be moved. A half-built one is thrown away. Every checkout
    shares it, so it must use nothing in this one, and `recipe` must name any other cached folder that it uses.
    """
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    finished = folder / ".finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            finished.touch()
    return folder
