"""Installs through the machine's npm, from a registry of the test's own."""

import asyncio
import base64
import hashlib
import io
import json
import os
import shutil
import ssl
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import tomli_w
import trustme

from tests.endpoint import Endpoint
from tests.real.containers import BARE
from tests.real.isolation import SYSTEM_PATH
from tests.real.needs import require
from tests.support import KEY
from vftui.core.errors import InputError
from vftui.harnesses.agents.claude_code import ClaudeCodeConfig, ClaudeCodeHarness

pytestmark = pytest.mark.usefixtures("offline")

NPM = shutil.which("npm")
VERSIONS = ("1.10.0", "1.9.0", "1.9.0-linux-x64", "1.9.0-linux-arm64")
TOKEN = "dummy-npm-token"


def archive(package, version, scripts):
    """A package for either agent, whose program says which package it came from."""
    # It reads its prompt, as the real ones do: Podman may drop the output of a program that leaves its input unread.
    program = f"#!/bin/sh\ncat > /dev/null\necho I am {package}@{version}.\n"
    files = {"package.json": json.dumps({"name": package, "version": version, "scripts": scripts})}
    files["claude"] = program
    files[f"vendor/{'aarch64' if 'arm64' in version else 'x86_64'}-unknown-linux-musl/bin/codex"] = program
    return packed({f"package/{name}": text for name, text in files.items()})


def packed(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o700
            tar.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


@contextmanager
def serving(tls=None):
    state = SimpleNamespace(listed=None, served=None, status=200, downloads=0, scripts={}, token=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            package, _, version = unquote(self.path)[1:].removesuffix(".tgz").partition("/-/")
            state.downloads += bool(version)
            if version:
                body = state.served or state.listed or archive(package, version, state.scripts)
            else:
                versions = {version: self.release(package, version) for version in VERSIONS}
                listing = {"name": package, "dist-tags": {"latest": VERSIONS[0]}, "versions": versions}
                body = json.dumps(listing).encode()
            is_allowed = not state.token or self.headers["authorization"] == f"Bearer {state.token}"
            self.send_response(state.status if is_allowed else 401)
            self.end_headers()
            self.wfile.write(body)

        def release(self, package, version):
            checksum = hashlib.sha512(state.listed or archive(package, version, state.scripts)).digest()
            dist = {
                "tarball": f"{state.url}{package}/-/{version}.tgz",
                "integrity": f"sha512-{base64.b64encode(checksum).decode()}",
            }
            return {"name": package, "version": version, "scripts": state.scripts, "dist": dist}

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        state.url = os.environ["NPM_CONFIG_REGISTRY"] = (
            f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def _npm(offline):
    require(NPM, "npm is needed: apt install npm")
    os.environ["PATH"] = f"{os.path.dirname(NPM)}:{SYSTEM_PATH}"  # noqa: PTH120
    os.environ["NPM_CONFIG_GLOBALCONFIG"] = str(
        offline / "no-npmrc"
    )  # The machine's may name its own authorities.


@pytest.fixture
def registry(_npm):
    with serving() as state:
        yield state


def harness(version="1.9.0"):
    return ClaudeCodeHarness(ClaudeCodeConfig(version=version))


def install(version="1.9.0", times=1):
    async def at_once():
        await asyncio.gather(*(harness(version).prepare(print) for _ in range(times)))

    asyncio.run(at_once())
    return harness(version).mounts()[0].source


def test_runs_at_once_download_once_with_the_users_token_and_run_no_script(registry, offline):
    hooks = ("preinstall", "install", "postinstall", "prepare", "prepack", "postpack")
    registry.scripts, registry.token = dict.fromkeys(hooks, f"touch {offline}/ran"), TOKEN
    del os.environ["NPM_CONFIG_REGISTRY"]
    (offline / ".npmrc").write_text(
        f"registry={registry.url}\n{registry.url.removeprefix('http:')}:_authToken={TOKEN}\nignore-scripts=false\n"
    )
    [program] = install(times=3).glob("*/package/claude")
    assert (registry.downloads, program.stat().st_mode & 0o777) == (1, 0o755)
    assert [path.name for path in program.parent.parent.iterdir()] == ["package"]
    assert not (offline / "ran").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"served": packed({"package/claude": "other"})}, "EINTEGRITY"),
        ({"listed": b"not an archive"}, "malformed|TAR_BAD_ARCHIVE"),
        ({"listed": packed({"../outside": "text"})}, "malformed"),
        ({"status": 503}, "503.*NPM_CONFIG_REGISTRY"),
        ({"token": TOKEN}, "E401"),
    ],
    ids=["altered", "broken", "escaping", "down", "private"],
)
def test_a_failed_install_says_why_and_leaves_nothing(registry, fault, message):
    vars(registry).update(fault)
    with pytest.raises(InputError, match=f"(?s)cannot install claude-code 1.9.0: .*({message})"):
        install()
    assert [path.suffix for path in harness().folder.iterdir()] == [".lock"]


def test_a_private_authority_is_refused_with_the_fix_until_it_is_trusted(offline):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(offline / "authority.pem")
    with serving(tls):
        with pytest.raises(InputError, match=r"private authority.*system's store"):
            install()
        os.environ["SSL_CERT_FILE"] = str(offline / "authority.pem")
        assert list(install().glob("*/package/claude"))


@pytest.fixture
def run_agent(project, registry):
    def run_agent(agent, taskset=None, **keys):
        project.env |= {name: os.environ[name] for name in ("PATH", "NPM_CONFIG_REGISTRY")}
        with Endpoint("Done.", key=KEY) as endpoint:
            tables = {"taskset": taskset} if taskset else {}
            project.config(endpoint, harness={"id": agent, "version": "1.9.0"} | keys, **tables)
            return project.run("-n", 1)

    return run_agent


def test_a_version_that_npm_would_take_for_a_range_is_refused_before_the_run(project, run_agent):
    result = run_agent("claude-code", version="1.9", runtime="subprocess")
    assert (result.code, (project.path / "out").exists()) == (2, False)
    assert "no version 1.9. Set harness.version; the newest are 1.9.0, 1.10.0" in " ".join(
        result.stderr.split()
    )


def test_an_agent_that_never_asks_the_model_is_an_error_and_not_a_zero(project, run_agent):
    run_agent("claude-code", runtime="subprocess")
    assert "without calling the model" in project.rollouts()[0]["error"]["message"]


@pytest.mark.parametrize(
    ("agent", "processor", "said"),
    [
        ("claude-code", "aarch64", "I am @anthropic-ai/claude-code-linux-arm64@1.9.0."),
        ("codex", "aarch64", "I am @openai/codex@1.9.0-linux-arm64."),
        ("codex", "s390x", "no build for the processor 's390x'"),
    ],
)
def test_the_build_is_the_one_for_the_images_processor(project, run_agent, podman, agent, processor, said):
    # An emulator cannot be registered without changing the machine, so the image's uname gives what one would.
    uname = f"RUN printf '#!/bin/sh\\necho {processor}\\n' > /usr/bin/uname"
    project.write("task/environment/Dockerfile", f"FROM {BARE}\n{uname}\n")
    project.write("task/task.toml", tomli_w.dumps({"environment": {"allow_internet": False}}))
    for name in ("instruction.md", "tests/test.sh"):
        project.write(f"task/{name}", "true")
    project.env |= podman.env
    run_agent(agent, {"id": "harbor", "path": "task"})
    assert said in json.dumps(project.rollouts()[0])
