# mypy: ignore-errors
"""A verifiers 0.4 taskset that lists the tasks of a running `vftui serve --protocol 0.4`.

Save it as vftui_served.py where the trainer can import it; it does not need vftui. Its id is `vftui-served`.
The tasks only name the server's, which runs and scores them.
"""

import msgpack
import verifiers.v1 as vf
import zmq

__all__ = ["ServedTaskset"]


class ServedConfig(vf.TasksetConfig):
    address: str = "tcp://127.0.0.1:5000"
    timeout: float = 600.0
    """Seconds to wait for the server, which may still be loading."""


class ServedData(vf.TaskData):
    vftui_key: str
    """The server's hash of the whole task, by which it knows that the index still means the same one."""


class ServedTask(vf.Task[ServedData]):
    pass


class ServedTaskset(vf.Taskset[ServedTask, ServedConfig]):
    def __init__(self, config):
        super().__init__(config)
        self.INFINITE = self._ask("info")["num_tasks"] is None

    def load(self):
        start = 0
        while page := self._ask("tasks", start=start, count=min(start + 1, 256))["tasks"]:
            for idx, fields in enumerate(page, start):
                yield ServedTask(ServedData(idx=idx, **fields), self.config.task)
            start += len(page)

    def _ask(self, method, **payload):
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.ipv6 = self.config.address.startswith("tcp://[")
            socket.connect(self.config.address)
            socket.send_multipart([b"taskset", method.encode(), msgpack.packb(payload)])
            if not socket.poll(int(self.config.timeout * 1000)):
                raise TimeoutError(f"no answer from {self.config.address}. Is `vftui serve` running there?")
            reply = msgpack.unpackb(socket.recv_multipart()[-1])
        if not reply["success"]:
            raise RuntimeError(reply["error"])
        return reply
