"""Loads a v0 environment and lists or runs its rows. A script for the environment's own Python, without vftui.

Each line of stdin and stdout is one JSON object. The first line in says what to load.
"""

import asyncio
import contextvars
import importlib
import json
import logging
import os
import queue
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

_TEARDOWN_SECONDS = 5.0
# The proxy retries, and may hold a call through a pause or an outage.
_NO_HURRY = 24 * 3600.0
_REWARD_FAILURES = (
    "Error calling reward function",
    "Math verification failed",
    "Math verification hit hard timeout",
)

Json = dict[str, Any]

_failed_rewards: contextvars.ContextVar[list[str]] = contextvars.ContextVar("failed_rewards")


class Pipes:
    def __init__(self) -> None:
        # What the environment prints or reads must not get into the protocol.
        self._out, self._in = os.fdopen(os.dup(1), "w"), os.fdopen(os.dup(0))
        os.dup2(2, 1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        # A fork that held the pipe, as a process pool's does, would hide this process's death from the engine.
        replies = self._out.fileno()
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies, inheritable=False))
        self.requests: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._out.write(json.dumps(message) + "\n")
        self._out.flush()

    def _listen(self) -> None:
        for line in self._in:
            self.requests.put(json.loads(line))
        self.requests.put(None)
        # The engine is done or dead. Code that is stuck must not outlive it.
        threading.Event().wait(_TEARDOWN_SECONDS)
        os.killpg(0, signal.SIGKILL)


class RewardWatch(logging.Handler):
    """v0 logs a reward function's failure, and goes on with a score of zero."""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith(_REWARD_FAILURES):
            _failed_rewards.get([]).append(message)


def load(orders: Json) -> Any:
    name = orders["env_id"]
    if name.endswith(".py"):
        sys.path.insert(0, str(Path(name).parent))
        name = Path(name).stem
    else:
        name = name.partition("@")[0]
    env = importlib.import_module("verifiers").load_environment(name, **orders["args"])
    if orders["extra_env_kwargs"]:
        env.set_kwargs(**orders["extra_env_kwargs"])
    # An environment may have silenced the log.
    logging.disable(logging.NOTSET)
    rubrics = logging.getLogger("verifiers.rubrics")
    rubrics.setLevel(logging.WARNING)
    rubrics.addHandler(RewardWatch())
    return env


async def serve(env: Any, pipes: Pipes) -> None:
    wrap = importlib.import_module("verifiers.clients").OpenAIChatCompletionsClient
    sdk = importlib.import_module("openai").AsyncOpenAI(
        base_url="http://127.0.0.1", api_key="unset", max_retries=0, timeout=_NO_HURRY
    )
    running: dict[int, asyncio.Task[None]] = {}

    async def run(request: Json) -> None:
        failed: list[str] = []
        _failed_rewards.set(failed)
        try:
            client = wrap(sdk.with_options(base_url=request["url"], api_key=request["token"]))
            output = await env.run_rollout(request["row"], client, request["model"], {})
            kept = {key: output.get(key) for key in ("reward", "metrics", "stop_condition", "error")}
            pipes.send(
                id=request["id"], failed_rewards=failed, **json.loads(json.dumps(kept, default=_plain))
            )
        except BaseException:
            pipes.send(id=request["id"], crash=traceback.format_exc())
        finally:
            del running[request["id"]]

    pipes.send(id=0)
    while request := await asyncio.to_thread(pipes.requests.get):
        if "row" in request:
            running[request["id"]] = asyncio.create_task(run(request))
        elif task := running.get(request["id"]):
            task.cancel()


def _plain(value: Any) -> Any:
    return float(value) if hasattr(value, "__float__") else str(value)


def main() -> None:
    pipes = Pipes()
    if not (orders := pipes.requests.get()):
        return
    env = load(orders)
    if orders["serve"]:
        asyncio.run(serve(env, pipes))
        return
    pipes.send(in_groups=env.requires_group_rollouts, is_scored=env.score_rollouts)
    for row in env.get_eval_dataset():
        pipes.send(row=row)
    pipes.send(complete=True)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        causes = traceback.format_exception_only(error.__cause__) if error.__cause__ else []
        sys.exit("".join([*causes, *traceback.format_exception_only(error)]).strip())
