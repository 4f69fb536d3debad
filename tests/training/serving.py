"""Starts `vftui serve`, and talks to it frame by frame."""

import itertools
import re

import msgpack
import zmq

from tests.endpoint import Reply, Tokens, ToolUse

TASKS = """
import vftui as vf

class Data(vf.TaskData):
    answer: int
    notes: dict = {"source": None}

class Doubler(vf.Toolset):
    @vf.tool
    async def double(self, number: int) -> str:
        "Doubles a number."
        return str(number * 2)

class Settings(vf.TasksetConfig):
    grouped: bool = False

class Plain(vf.Task[Data]):
    tools = (Doubler,)

    async def setup(self):
        assert self.data.idx != 13, "unlucky"

    @vf.reward(weight=2)
    async def correct(self, trace):
        trace.stamp(seen=trace.last_reply)
        trace.record_metric("turns", trace.num_turns)
        trace.log("grader", "graded")
        return float(trace.last_reply == str(self.data.answer))

class Grouped(Plain):
    @vf.group_reward
    async def size(self, traces):
        return [len(traces)] * len(traces)

class Doubles(vf.Taskset[Plain, Settings]):
    def load(self):
        kind = Grouped if self.config.grouped else Plain
        for idx in range(10, 15):
            yield kind(Data(idx=idx, prompt=f"Double {idx}", answer=idx * 2), self.config.task)
"""


def doubling(call):
    """Uses the tool, then answers; wrongly for 11."""
    if call.model == "judge":
        return "Verdict: yes"
    number = int(call.prompt.split()[1])
    if call.turn == 0:
        use = ToolUse(call.tools[0], {"number": number}, id="call-1")
        return Reply(tool_calls=[use], usage=Tokens(50, 7, cache_read=20))
    return "0" if number == 11 else call.tool_results[0]


def start_server(project, *flags, address="tcp://127.0.0.1:0", out="served", config="config.toml", env=None):
    """The process, with the `address` that it took and what it `said` until then."""
    process = project.start("serve", config, "--address", address, "-o", out, *flags, env=env)
    process.said = ""
    for line in process.stderr:
        process.said += line
        if found := re.match(r"Serving .* on (\S+) with", line):
            process.address = found[1]
            return process
    raise AssertionError(f"the server did not start:\n{process.said}")


class Client:
    def __init__(self, address, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo = 0, 90_000
        self.socket.connect(address)
        client = {"type": "eval", "base_url": endpoint.url, "api_key_var": "TEST_KEY"}
        self.asked = {"client": client, "model": "test-model", "sampling": {}}
        self._ids = itertools.count()
        self._arrived = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send_frames(self, *frames):
        request_id = f"r{next(self._ids)}"
        self.socket.send_multipart([request_id.encode(), *frames])
        return request_id

    def send(self, method, **payload):
        return self.send_frames(method.encode(), msgpack.packb(self.asked | payload))

    def frames(self, request_id):
        """Of the request's next message, with the payload unpacked."""
        while not self._arrived.get(request_id):
            arrived, *kind, data = self.socket.recv_multipart()
            self._arrived.setdefault(arrived.decode(), []).append([*kind, msgpack.unpackb(data)])
        return self._arrived[request_id].pop(0)

    def reply(self, request_id):
        return self.frames(request_id)[-1]

    def ask(self, method, **payload):
        return self.reply(self.send(method, **payload))
