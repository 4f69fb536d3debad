"""Keeps the environment, which may hold real keys, out of the snapshot failure report."""

import os

import pytest


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_sessionfinish():
    # pytest-textual-snapshot copies all of os.environ into its report during this hook.
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name not in ("PYTEST_XDIST_WORKER", "TEXTUAL_SNAPSHOT_TEMPDIR")
    }
    try:
        return (yield)
    finally:
        os.environ.update(hidden)
