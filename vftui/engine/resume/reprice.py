"""Applies a price that is given on resume to the run's earlier calls. Their tokens were stored."""

import logging

from vftui.clients.prices import Prices
from vftui.core.formatting import count_of
from vftui.core.text import Json, from_json
from vftui.engine.plan.plan import EvalPlan
from vftui.store import codec, lifecycle
from vftui.store.queries.calls import metered_calls
from vftui.store.reader import RunReader
from vftui.store.writer import Write

log = logging.getLogger(__name__)

_TABLES_WITH_PRICES = ("client", "taskset", "env")


def price_earlier_calls(
    reader: RunReader, plan: EvalPlan, was: Json, now: Json, reprice: bool
) -> list[Write]:
    """The writes that price an eval's earlier calls.

    Without `reprice`, a call that has a cost keeps it: the provider's price may really have changed since.
    """
    agents = [agent.endpoint for agent in plan.agents.values()]
    # A judge that is made in code, and names no model, is the agent's.
    endpoints = {(None, each.model): each for each in (*agents, *plan.endpoints())}
    # By role, since two may have one model at different prices.
    by_role = {(name, agent.endpoint.model): agent.endpoint for name, agent in plan.agents.items()}
    prices = {key: Prices(endpoint) for key, endpoint in (*endpoints.items(), *by_role.items())}
    costs, unpriced, kept = [], 0, 0
    # Reading every call is slow in a large run, and a new budget or concurrency cannot move a price.
    may_differ = any(was.get(table) != now.get(table) for table in _TABLES_WITH_PRICES)
    for call in metered_calls(reader, plan.id, may_differ or reprice):
        price, usage = (
            prices.get(
                (call["agent"] or plan.agent.name if call["role"] == "agent" else None, call["model"])
            ),
            codec.usage_from_columns(call),
        )
        stored, was_paid = call["cost_usd"], call["replay_of"] is None
        cost = price.cost(usage, from_json(call["raw_usage"] or "null")) if price and usage else None
        if cost is None or cost == stored:
            unpriced += was_paid and stored is None
        elif stored is None or reprice:
            costs.append((cost, call))
        else:
            kept += was_paid
    if kept:
        log.warning(
            "the old price still stands for %s. If it was wrong, resume with --reprice.",
            count_of(kept, "earlier call"),
        )
    if unpriced and plan.config.max_cost_usd is not None:
        log.warning("max_cost_usd does not count %s with no known price.", count_of(unpriced, "earlier call"))
    return lifecycle.set_costs(costs)
