"""The local model's process: downloading, refusing, and never outliving its parent."""

import asyncio
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from tests.real.isolation import loopback_only
from tests.real.llama import SMALL_MODEL
from tests.real.processes import background, still_running, wait_until
from vftui.clients.local import check_local_model, serve_local_model
from vftui.core.errors import InputError

PARENT = """
import asyncio, sys
from vftui.clients.local import serve_local_model

async def main():
    async with serve_local_model(sys.argv[1], lambda text: print(text, flush=True)):
        print("serving", flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""
SMALL_FILES = {"config.json": b"{}", "tokenizer.json": b"{}", "chat_template.jinja": b"{{ messages }}"}


class StallingHub(BaseHTTPRequestHandler):
    """A hub with two models. The weights of test/slow never finish, and test/base has no chat template."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        if name in ("slow", "base"):
            listed = {*SMALL_FILES, "model.safetensors"} - (
                {"chat_template.jinja"} if name == "base" else set()
            )
            body = json.dumps({"id": name, "siblings": [{"rfilename": file} for file in listed]}).encode()
        elif name in SMALL_FILES or name == "model.safetensors":
            body = SMALL_FILES.get(name)
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(body) if body else 100_000_000)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(name.encode()).hexdigest())
        self.end_headers()
        if self.command == "GET" and body:
            self.wfile.write(body)
        elif self.command == "GET":
            self.server.stalled.set()
            self.rfile.read()

    do_GET = do_HEAD


@pytest.fixture
def hub(offline):
    with ThreadingHTTPServer(("127.0.0.1", 0), StallingHub) as server:
        server.stalled = threading.Event()
        os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def descendants(pid=None):
    return psutil.Process(pid).children(recursive=True)


async def start(name):
    reports = []
    async with serve_local_model(name, reports.append):
        started = descendants()
    assert started
    wait_until(lambda: not still_running(started), "the model's processes to end", seconds=10)
    return reports


async def test_it_downloads_only_what_it_needs_then_starts_with_no_network(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    looking, *downloading, loading = await start(SMALL_MODEL)
    assert (looking, loading) == (f"looking up {SMALL_MODEL}", f"loading {SMALL_MODEL}")
    done = [int(re.fullmatch(rf"downloading {SMALL_MODEL} (\d+)/269 MB", text)[1]) for text in downloading]
    assert done == sorted(done) and done[0] < done[-1] <= 269
    assert {path.name for path in tmp_path.glob("*/snapshots/*/*")} == {
        *("config.json", "generation_config.json", "model.safetensors"),
        *("tokenizer.json", "tokenizer_config.json"),
    }
    with loopback_only():
        assert await start(SMALL_MODEL) == [loading]


@pytest.mark.parametrize("stage", ["downloading", "loading", "serving"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "cancelled"])
def test_nothing_outlives_the_parent(small_model, hub, offline, stage, number):
    name = "test/slow" if stage == "downloading" else small_model
    with background(sys.executable, "-c", PARENT, name, stdout=subprocess.PIPE, text=True) as parent:
        assert any(line.startswith(stage) for line in parent.stdout)
        if stage == "downloading":
            wait_until(hub.stalled.is_set, "the download to begin")
            assert list(offline.rglob("*.incomplete"))
        started = descendants(parent.pid)
        assert started
        parent.send_signal(number)
        wait_until(lambda: not still_running(started), "the model's processes to end", seconds=20)
    assert not list(offline.rglob("*.incomplete"))


async def test_cancelling_ends_the_child_while_the_parent_lives_on(hub):
    starting = asyncio.create_task(start("test/slow"))
    await asyncio.to_thread(wait_until, lambda: hub.stalled.is_set() or starting.done(), "the download")
    started = descendants()
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert started
    wait_until(lambda: not still_running(started), "the model's processes to end", seconds=10)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test/unknown", "has no model 'test/unknown'.*spelling"),
        ("test/base", "has no chat template"),
        ("not a/hub/id", "neither a folder nor a model"),
    ],
)
async def test_a_bad_hub_id_is_refused_before_any_weights(hub, name, message):
    with pytest.raises(InputError, match=message):
        await start(name)
    assert not hub.stalled.is_set()


async def test_no_network_is_refused(offline):
    os.environ["HF_ENDPOINT"] = "http://127.0.0.1:9"
    with pytest.raises(InputError, match=r"Cannot download 'test/slow'.*network"):
        await start("test/slow")


@pytest.mark.parametrize(
    ("absent", "message"),
    [
        ("config.json", "no config.json"),
        ("tokenizer.json", "no tokenizer.json"),
        ("tokenizer_config.json", "no chat template"),
        ("model.safetensors", "no .safetensors weights"),
    ],
)
def test_a_folder_that_is_no_model_names_what_it_lacks(small_model, tmp_path, absent, message):
    for path in small_model.iterdir():
        if path.name != absent:
            (tmp_path / path.name).symlink_to(path)
    with pytest.raises(InputError, match=message):
        check_local_model(str(tmp_path))


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no model folder"):
        check_local_model(str(tmp_path / "absent"))


async def test_weights_that_do_not_load_show_the_log(small_model, offline, tmp_path):
    for path in small_model.glob("*.json"):
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match=r"(?s)did not start.*mistralrs cannot load it") as refusal:
        await start(str(tmp_path))
    assert "Traceback" not in str(refusal.value)
