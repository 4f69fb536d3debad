"""Loads a v0 environment, and lists or runs its rows. The first line from the engine says what to load."""

import asyncio
import importlib
import json
import logging
import sys
import traceback
from pathlib import Path
from typing import Any

from . import rollouts
from .own_clients import OwnClients
from .pipes import Json, Pipes

# The proxy retries, and may hold a call through a pause or an outage.
_NO_HURRY = 24 * 3600.0
_REWARD_FAILURES = (
    "Error calling reward function",
    "Math verification failed",
    "Math verification hit hard timeout",
    "Math verification exceeded time limit",
)


class RewardWatch(logging.Handler):
    """v0 logs a reward function's failure, and goes on with a score of zero."""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith(_REWARD_FAILURES):
            rollouts.fail(rollouts.owners(), message)
        if record.levelno >= logging.WARNING:
            print(message, file=sys.stderr)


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
    rubrics.setLevel(logging.DEBUG)  # At which MathRubric tells of a slow comparison.
    rubrics.propagate = False
    rubrics.addHandler(RewardWatch())
    return env


async def serve(env: Any, pipes: Pipes) -> None:
    wrap = importlib.import_module("verifiers.clients").OpenAIChatCompletionsClient
    sdk = importlib.import_module("openai").AsyncOpenAI(
        base_url="http://127.0.0.1", api_key="unset", max_retries=0, timeout=_NO_HURRY
    )
    running: dict[int, asyncio.Task[None]] = {}
    own_clients = OwnClients(pipes)
    own_clients.install()
    rollouts.follow_into_threads()

    async def run(request: Json) -> None:
        own_clients.proxies.add(request["url"])
        try:
            client = wrap(sdk.with_options(base_url=request["url"], api_key=request["token"]))
            with rollouts.playing(request["id"]) as failed:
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


def _list_or_serve() -> None:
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


def main() -> None:
    try:
        _list_or_serve()
    except Exception as error:
        causes = traceback.format_exception_only(error.__cause__) if error.__cause__ else []
        sys.exit("".join([*causes, *traceback.format_exception_only(error)]).strip())
