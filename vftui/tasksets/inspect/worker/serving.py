"""Runs the samples that the engine asks for, all in one Inspect eval, since a process can have only one."""

import asyncio
import gc
import os
import threading
import traceback
from typing import Any

from inspect_ai import SampleSource, enqueue_sample, eval_async, task_with
from inspect_ai._eval.task.images import capture_task_input_media, materialize_sample_input
from inspect_ai.hooks import Hooks, hooks
from inspect_ai.log import transcript
from inspect_ai.log._samples import sample_active
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util import LimitExceededError
from inspect_ai.util._display import init_display_type

from vftui.core.child.channel import Channel, Json

from . import models, scores, seeding
from .loading import LoadedTask
from .rollouts import Rollout, RolloutFailed, current, running

_UNLIMITED = 1 << 20
_LAST_CHARS = 20_000

_rollouts: dict[int, Rollout] = {}
"""By number. Inspect runs an id and an epoch only once, so the number stands for the epoch until a sample begins."""


class _Phases(Hooks):
    """Holds each sample at the start of a phase, until the engine has entered it."""

    async def on_sample_init(self, data: Any) -> None:
        running.set(rollout := _rollouts[data.summary.epoch])
        rollout.active = sample_active()
        sample_state()._epoch = rollout.request["epoch"]
        seeding.begin_rollout(f"{data.summary.id} {rollout.request['epoch']}")

    async def on_sample_start(self, data: Any) -> None:
        rollout = current()
        try:
            address = await rollout.enter("running")
            rollout.url, rollout.token = address["url"], address["token"]
        except RolloutFailed:
            rollout.active.interrupt("cancel")

    async def on_sample_scoring(self, data: Any) -> None:
        rollout = current()
        rollout.is_scoring = True
        if transcript().events[-1].event != "error" and not rollout.is_cancelled:
            try:
                await rollout.enter("scoring")
            except RolloutFailed:
                rollout.is_cancelled = True


class _Requests(SampleSource):
    """Adds a sample to the eval for each of the engine's requests, and replies with its outcome."""

    def __init__(self, loaded: LoadedTask, channel: Channel, serve_request: Json) -> None:
        self._loaded, self._channel, self._serve_request = loaded, channel, serve_request
        self._preparing: set[asyncio.Task[None]] = set()
        self._reader: asyncio.Task[None] | None = None
        self._added = asyncio.Event()
        self._metrics = scores.Metrics(loaded.task, loaded.samples)

    async def next_samples(self) -> list[Any]:
        if self._reader is None:  # Started here, so that it has the context that `enqueue_sample` needs.
            self._reader = asyncio.create_task(self._read())
            self._channel.reply(self._serve_request)
        await self._added.wait()
        self._added.clear()
        return []

    async def sample_complete(self, sample: Any) -> None:
        rollout = _rollouts.pop(current().number)
        error = sample.error and {
            "message": sample.error.message[:2000],
            "traceback": sample.error.traceback[-_LAST_CHARS:],
        }
        try:
            scored = scores.outcome_of(sample, self._loaded.samples[rollout.request["position"]])
            limit = sample.limit and sample.limit.type
            self._channel.reply(rollout.request, error=error, limit=limit, **scored)
        except Exception:
            self._crash(rollout.request, "the sample's scores could not be read")

    async def _read(self) -> None:
        loop, requests = asyncio.get_running_loop(), asyncio.Queue[Json | None]()

        def receive() -> None:
            """Pass each of the engine's requests to the event loop.

            It never waits for the loop, so that a busy one takes all the requests that have come in one turn.
            """
            for each in iter(self._channel.receive, None):
                loop.call_soon_threadsafe(requests.put_nowait, each)
            loop.call_soon_threadsafe(requests.put_nowait, None)

        threading.Thread(target=receive, daemon=True).start()
        try:
            while request := await requests.get():
                self._handle(request)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)  # The engine has stored everything, and Inspect would only write a log that nobody reads.

    def _handle(self, request: Json) -> None:
        if "run" in request:
            rollout = _rollouts[request["run"]] = Rollout(self._channel, request)
            self._preparing.add(task := asyncio.create_task(self._add(rollout)))
            task.add_done_callback(self._preparing.discard)
        elif "ping" in request:
            self._channel.reply(request)
        elif "scored" in request:
            self._metrics.add(request["scored"])
            self._channel.reply(request)
        elif "metrics" in request:
            try:
                self._channel.reply(request, **self._metrics.compute(request["metrics"]))
            except Exception:
                self._crash(request, "the task's metrics failed")
        elif "stop" in request:
            if (stopped := _rollouts.get(request["stop"])) and stopped.active and stopped.active.tg:
                stopped.active.limit_exceeded(LimitExceededError("custom", value=1, limit=1))
        elif "cancel" in request:
            for each in _rollouts.values():
                if each.request["id"] == request["cancel"]:
                    each.is_cancelled = True
                    if each.active and not each.is_scoring:
                        each.active.interrupt("cancel")

    async def _add(self, rollout: Rollout) -> None:
        request, loaded = rollout.request, self._loaded
        try:
            found = loaded.samples[request["position"] : request["position"] + 1]
            if not found or loaded.digest_of(found[0]) != request["digest"]:
                raise ValueError("this sample is not what it was when the run began. Resume the run")
            # Inspect reads the images of a sample that is there from the start, but not of one that is added.
            sample = await materialize_sample_input(found[0], capture_task_input_media(found))
            enqueue_sample(sample, epoch=rollout.number)
            self._added.set()
        except Exception:
            del _rollouts[rollout.number]
            self._crash(request, "the sample could not be started")

    def _crash(self, request: Json, what: str) -> None:
        text = traceback.format_exc()
        self._channel.reply(
            request, crash=f"{what}: {text.strip().splitlines()[-1]}\n\n{text[-_LAST_CHARS:]}"
        )


async def serve(loaded: LoadedTask, channel: Channel, request: Json) -> None:
    """Run samples as they are requested. It never returns: the process exits when the engine closes the channel."""
    init_display_type("none")
    gc.freeze()  # Or each full collection would go through the modules and the dataset, and stop every sample.
    hooks(name="vftui", description="Follows the phases of vftui's rollouts.")(_Phases)
    source = _Requests(loaded, channel, request)
    task = task_with(loaded.task, dataset=source, time_limit=None, working_limit=None, max_samples=None)
    task.epochs_reducer = None  # Inspect would refuse pass_at_2 for an eval of one epoch.
    [log] = await eval_async(
        task,
        **models.eval_arguments(task, loaded.model),
        epochs=1,
        fail_on_error=False,
        score_on_error=False,
        max_samples=_UNLIMITED,
        log_dir="memory://logs",
        log_format="json",
        log_samples=False,
        log_realtime=False,
        score_display=False,
        ctl_server=False,
    )
    raise RuntimeError(f"Inspect ended its eval: {log.error.traceback if log.error else log.status}")
