"""The installer, against an npm registry of the test's own. tests/real installs the real agents."""

import asyncio
import base64
import hashlib
import io
import tarfile
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.in_process import run_in_process
from vftui.config.load import load_config
from vftui.core.errors import InputError
from vftui.harnesses.agents.claude_code import ClaudeCodeConfig, ClaudeCodeHarness
from vftui.harnesses.agents.terminus_2 import Terminus2Config, Terminus2Harness

PROGRAM = b"#!/bin/sh\necho Nothing to do.\n"


def archive(name="package/claude"):
    data, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size, member.mode = len(PROGRAM), 0o700
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(PROGRAM))
    return data.getvalue()


@pytest.fixture
async def registry(monkeypatch):
    state = SimpleNamespace(archive=archive(), served=None, status=200, downloads=0)

    async def answer(request):
        if request.path == "/archive.tgz":
            state.downloads += 1
            return web.Response(body=state.served or state.archive)
        checksum = base64.b64encode(hashlib.sha512(state.archive).digest()).decode()
        dist = {"tarball": str(request.url.with_path("/archive.tgz")), "integrity": f"sha512-{checksum}"}
        versions = {version: {"dist": dist} for version in ("1.10.0", "1.9.0")}
        return web.json_response({"versions": versions}, status=state.status)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app) as state.server:
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", str(state.server.make_url("/")))
        yield state


def harness(version="1.9.0"):
    return ClaudeCodeHarness(ClaudeCodeConfig(version=version))


async def test_runs_at_once_download_once_and_later_ones_need_no_registry(registry, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # Before Python 3.11.4 it cannot be made safe.
    await asyncio.gather(*(harness().prepare(print) for _ in range(3)))
    await registry.server.close()
    said = []
    await harness().prepare(said.append)
    [program] = harness().mounts()[0].source.glob("*/package/claude")
    assert (registry.downloads, said) == (1, [])
    assert (program.read_bytes(), program.stat().st_mode & 0o777) == (PROGRAM, 0o755)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"served": archive("package/other")}, "does not match the registry's checksum"),
        ({"archive": b"not an archive"}, "malformed"),
        ({"archive": archive("../outside")}, "malformed"),
        ({"status": 503}, "HTTP 503"),
    ],
    ids=["altered", "broken", "escaping", "down"],
)
async def test_a_failed_install_says_why_and_leaves_nothing(registry, fault, message):
    vars(registry).update(fault)
    with pytest.raises(InputError, match=f"cannot install claude-code 1.9.0: .*{message}"):
        await harness().prepare(print)
    assert [path.suffix for path in harness().folder.iterdir()] == [".lock"]


async def test_an_unknown_version_is_refused_before_the_run(registry, tmp_path, endpoint):
    table = {"id": "claude-code", "version": "7.0", "runtime": "subprocess"}
    with pytest.raises(InputError, match=r"no version 7\.0.*newest are 1\.9\.0, 1\.10\.0"):
        await run_in_process(tmp_path, endpoint, harness=table)
    assert list(tmp_path.glob("*/out")) == []


async def test_an_agent_that_never_asks_the_model_is_an_error_and_not_a_zero(registry, tmp_path, endpoint):
    table = {"id": "claude-code", "version": "1.9.0", "runtime": "subprocess"}
    run = await run_in_process(tmp_path, endpoint, harness=table)
    assert "without calling the model" in run.traces[0].error.message


async def test_a_missing_python_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    class Future(Terminus2Harness):
        OLDEST_PYTHON_MINOR = 99

    with pytest.raises(InputError, match=r"cannot install terminus-2 .* needs Python 3\.99"):
        await Future(Terminus2Config()).prepare(print)


@pytest.mark.parametrize("version", ["latest", "../1", "1; true"])
def test_a_version_is_exact(version):
    table = {"model": "m", "taskset": {"id": "arithmetic"}, "harness": {"id": "codex", "version": version}}
    with pytest.raises(InputError, match="one exact version"):
        load_config(None, table)
