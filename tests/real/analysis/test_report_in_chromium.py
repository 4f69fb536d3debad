"""An HTML report full of hostile text, in headless Chromium, which is driven through its DevTools pipe."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.analysis.export.hostile_run import PLACES, hostile_run
from tests.real.needs import require
from tests.ui.runs import StoredRun
from vftui.core.messages import AssistantMessage, UserMessage

pytestmark = pytest.mark.usefixtures("offline")

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe"),
)
SHOWN = "[...document.querySelectorAll('.rollout')].filter(each => each.checkVisibility())"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._number, self._session = process, b"", 0, {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        self._number += 1
        message = {"id": self._number, "method": method, "params": params, **self._session}
        os.write(self._process.stdin.fileno(), json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            self._unread += (data := os.read(self._process.stdout.fileno(), 2**20))
            assert data, "Chromium has ended"
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def open(self, path):
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def value(self, expression):
        found = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def search(self, text):
        self.value("document.getElementById('words').select()")
        self.send("Input.insertText", text=text)

    def choose(self, name, value):
        self.value(f"""{{ const list = document.getElementById('{name}'); list.value = '{value}';
                          list.dispatchEvent(new Event('input', {{bubbles: true}})) }}""")

    @property
    def shown(self):
        return self.value(f"{SHOWN}.map(each => each.querySelector('code').textContent)")


@contextmanager
def chromium(profile):
    require(shutil.which("chromium"), "this test needs chromium")
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # The pipe is at descriptors 3 and 4.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


@pytest.fixture
def tab(offline):
    with chromium(offline / "profile") as tab:
        yield tab


@pytest.fixture
def server(offline):
    """Notes the path of each request in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def exported(project, text, image_url):
    hostile_run(project.path / "run", text, image_url)
    assert project.vftui("export", "run", "-o", "report.html").code == 0
    return project.path / "report.html"


def with_every_fold_open(tab, path):
    """Return the addresses that the page asked for, whether an injected script ran, and the browser's complaints."""
    tab.open(path)
    tab.value(f"{OPEN_ALL}; new Promise(done => setTimeout(done, 300))")
    urls = {event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")}
    complaints = tab.seen("Log.entryAdded") + tab.seen("Runtime.exceptionThrown")
    return urls - {path.as_uri(), "data:,"}, tab.value("window.z === 1"), complaints


@pytest.mark.parametrize(
    "markup", ['"></pre><img src={url}/i onerror=z=1>', "</title></script><script>z=1</script>"]
)
def test_hostile_text_is_shown_and_makes_no_request_and_runs_nothing(project, tab, server, markup):
    text = markup.format(url=server.url)
    report = exported(project, text, f"{server.url}/image.png")
    assert with_every_fold_open(tab, report) == (set(), False, [])
    visible = tab.value("document.body.innerText")
    # A name is cut to 60 characters.
    assert [place for place in PLACES if f"{place}:{text}"[:59] not in visible] == []
    assert server.asked == []


def test_the_same_checks_notice_a_request_and_a_script_and_the_policy_alone_stops_both(project, tab, server):
    text = f"<img src={server.url}/image><script>z=1</script>"
    report = exported(project, "INJECTED", "")
    unescaped = report.read_text().replace("reply:INJECTED", text)
    report.write_text(unescaped)
    _, ran, complaints = with_every_fold_open(tab, report)
    assert (server.asked, ran) == ([], False) and "Content Security Policy" in str(complaints)

    report.write_text(re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", unescaped))
    urls, ran, _ = with_every_fold_open(tab, report)
    assert (urls, set(server.asked), ran) == ({f"{server.url}/image"}, {"/image"}, True)


def test_the_search_and_the_filters_work_and_the_page_reads_without_them(project, tab):
    report = exported(project, "<b>(.*", "")
    tab.open(report)
    assert len(tab.shown) == 16
    for words, found in (("zebra", ["e2-3-0"]), ('"a zebra" reply:<b>(.*', ["e2-3-0"]), ("zebra lion", [])):
        tab.search(words)
        assert tab.shown == found
    tab.search(" ")
    tab.choose("outcome", "errored")
    assert tab.shown == ["0-0", "e2-0-0"]
    tab.choose("eval", "2")
    assert tab.shown == ["e2-0-0"] and tab.value("found.textContent") == "1 found"

    tab.send("Emulation.setScriptExecutionDisabled", value=True)
    tab.send("Emulation.setDeviceMetricsOverride", width=380, height=700, deviceScaleFactor=1, mobile=False)
    tab.open(report)
    assert len(tab.shown) == 16 and not tab.value("document.getElementById('words').checkVisibility()")
    tab.value(OPEN_ALL)
    assert tab.value("document.documentElement.scrollWidth") <= 380


def test_transcripts_come_a_page_at_a_time_and_an_inline_image_is_drawn(project, tab):
    run = StoredRun(project.path / "run", 30)
    for task in range(30):
        asked = UserMessage(content=[{"type": "image_url", "image_url": {"url": PIXEL}}])
        run.rollout(task).say(asked, AssistantMessage(content=f"number{task}.")).score(1)
    run.end()
    assert project.vftui("export", "run", "-o", "report.html").code == 0
    tab.open(project.path / "report.html")
    assert len(tab.shown) == 20 and tab.value("document.images[0].naturalWidth") == 1
    tab.value("more.click()")
    assert len(tab.shown) == 30 and tab.value("more.hidden")
    tab.search("number29")
    assert tab.shown == ["29-0"]
