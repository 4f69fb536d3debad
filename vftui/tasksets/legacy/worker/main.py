"""Loads a v0 environment, and lists or runs its rows. The first message from the engine says what to load."""

import asyncio
import importlib
import json
import logging
import sys
import traceback
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from vftui.core.child.channel import Channel, Json
from vftui.core.child.own_clients import OwnClients, propagate_to_threads

from . import rollouts

# The proxy retries, and may hold a call through a pause or an outage.
_LONG_TIMEOUT_SECONDS = 24 * 3600.0
_REWARD_FAILURES = (
    "Error calling reward function",
    "Math verification failed",
    "Math verification hit hard timeout",
    "Math verification exceeded time limit",
)


class RewardFailureHandler(logging.Handler):
    """Fails a rollout whose reward function failed. v0 only logs that, and scores zero."""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith(_REWARD_FAILURES):
            rollouts.fail(rollouts.owners(), message)
        if record.levelno >= logging.WARNING:
            print(message, file=sys.stderr)


class EnvironmentClients(OwnClients):
    """Sends the engine the calls that the environment's own clients make during a rollout."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def send(self, call: Json) -> "Future[Json] | None":
        owners = rollouts.owners()
        return self._channel.request(rollouts=owners, call=call) if owners else None

    def abandon(self) -> None:
        rollouts.fail(rollouts.owners(), "it stopped waiting for a model call of its own")


def load(config: Json) -> Any:
    name = config["env_id"]
    if name.endswith(".py"):
        sys.path.insert(0, str(Path(name).parent))
        name = Path(name).stem
    else:
        name = name.partition("@")[0]
    env = importlib.import_module("verifiers").load_environment(name, **config["args"])
    if config["extra_env_kwargs"]:
        env.set_kwargs(**config["extra_env_kwargs"])
    # An environment may have silenced the log.
    logging.disable(logging.NOTSET)
    rubrics = logging.getLogger("verifiers.rubrics")
    rubrics.setLevel(logging.DEBUG)  # At which MathRubric tells of a slow comparison.
    rubrics.propagate = False
    rubrics.addHandler(RewardFailureHandler())
    return env


async def serve(env: Any, channel: Channel, load_request: Json) -> None:
    wrap = importlib.import_module("verifiers.clients").OpenAIChatCompletionsClient
    sdk = importlib.import_module("openai").AsyncOpenAI(
        base_url="http://127.0.0.1", api_key="unset", max_retries=0, timeout=_LONG_TIMEOUT_SECONDS
    )
    running: dict[int, asyncio.Task[None]] = {}
    own_clients = EnvironmentClients(channel)
    own_clients.install()
    propagate_to_threads(rollouts.current, 0)

    async def run(request: Json) -> None:
        own_clients.add_proxy(request["url"])
        try:
            client = wrap(sdk.with_options(base_url=request["url"], api_key=request["token"]))
            with rollouts.running(request["rollout"]) as failed:
                output = await env.run_rollout(request["row"], client, request["model"], {})
            kept = {key: output.get(key) for key in ("reward", "metrics", "stop_condition", "error")}
            channel.reply(request, failed_rewards=failed, **json.loads(json.dumps(kept, default=_plain)))
        except BaseException:
            channel.reply(request, crash=traceback.format_exc())
        finally:
            del running[request["id"]]

    channel.reply(load_request)
    while request := await asyncio.to_thread(channel.receive):
        if "row" in request:
            running[request["id"]] = asyncio.create_task(run(request))
        elif task := running.get(request["cancel"]):
            task.cancel()


def _plain(value: Any) -> Any:
    return float(value) if hasattr(value, "__float__") else str(value)


def _list_or_serve(channel: Channel) -> None:
    if not (config := channel.receive()):
        return
    env = load(config)
    if config["serve"]:
        asyncio.run(serve(env, channel, config))
        return
    channel.send(in_groups=env.requires_group_rollouts, is_scored=env.score_rollouts)
    for row in env.get_eval_dataset():
        channel.send(row=row)
    channel.send(complete=True)


def main(channel: Channel) -> None:
    try:
        _list_or_serve(channel)
    except Exception as error:
        causes = traceback.format_exception_only(error.__cause__) if error.__cause__ else []
        sys.exit("".join([*causes, *traceback.format_exception_only(error)]).strip())
