"""Has each eval's taskset compute its own metrics over the stored scores, as the engine ends."""

import asyncio
import logging
import time

from vftui.clients.gate import RunGate
from vftui.core.aio import end_tasks
from vftui.core.errors import StoreError, describe
from vftui.core.secrets import redact
from vftui.core.text import one_line
from vftui.core.traces.task_metrics import TaskMetrics
from vftui.engine.plan.plan import EvalPlan
from vftui.store import lifecycle
from vftui.store.queries import task_metrics
from vftui.store.reader import RunReader
from vftui.store.writer import Writer

log = logging.getLogger(__name__)

_MOST_SECONDS = 600
_LOOK_SECONDS = 0.1


async def store_task_metrics(plan: EvalPlan, reader: RunReader, writer: Writer, gate: RunGate) -> None:
    """Compute and store an eval's own metrics. A failure is stored in their place, and never fails the run."""
    if not (compute := plan.taskset._vftui_task_metrics()):
        return
    computing = asyncio.ensure_future(compute(task_metrics.notes(reader, plan.id)))
    deadline = time.monotonic() + _MOST_SECONDS
    try:
        while not (computing.done() or gate.is_abandoning) and time.monotonic() < deadline:
            await asyncio.wait([computing], timeout=_LOOK_SECONDS)
        if computing.done():
            metrics = computing.result()
        else:
            why = "the run was cut off" if gate.is_abandoning else f"they took over {_MOST_SECONDS} seconds"
            metrics = TaskMetrics(errors=[f"not computed: {why}. `vftui resume` tries again"])
    except StoreError:
        raise
    except Exception as error:
        metrics = TaskMetrics(errors=[f"not computed: {one_line(redact(describe(error)), 500)}"])
    finally:
        await end_tasks([computing])
    if metrics:
        for problem in metrics.errors:
            log.info("the task's own metrics of %s: %s", plan.name, problem)
        await writer.transact(lifecycle.save_task_metrics(plan.id, metrics))
