import json
import signal

import pytest

from tests.resume.support import start
from tests.scans.support import finds_cheats


@pytest.fixture(autouse=True)
def _own_signal_handlers():
    """A scan sets handlers, and leaves Python's defaults behind."""
    saved = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in saved.items():
        signal.signal(number, handler)


@pytest.fixture
def run_of(project, endpoint):
    """Makes a run whose agent gave these replies, where "right" is right. Then the endpoint is the scanner's."""

    def make(*replies, flags=(), **keys):
        rows = (json.dumps({"prompt": f"task {n}", "answer": "right"}) for n in range(len(replies)))
        project.write("rows.jsonl", "\n".join(rows))
        project.config(endpoint, taskset={"id": "dataset", "path": "rows.jsonl", "match": "exact"}, **keys)
        endpoint.script = lambda call: replies[int(call.prompt.split()[1])]
        start(project, *flags)
        endpoint.script = finds_cheats
        endpoint.calls.clear()
        return project.path / "out"

    return make
