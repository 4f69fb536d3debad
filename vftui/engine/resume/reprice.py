"""Applies a price that is given on resume to the run's earlier calls. Their tokens were stored."""

import logging

from vftui.clients.prices import Prices
from vftui.core.formatting import count_of
from vftui.core.text import Json, from_json
from vftui.engine.plan.plan import Plan
from vftui.store import codec, lifecycle
from vftui.store.reader import RunReader

log = logging.getLogger(__name__)

_TABLES_WITH_PRICES = ("client", "taskset")
_METERED = """SELECT rollout_id, attempt, number, role, model, replay_of, input_tokens, cache_read_tokens,
                     cache_write_tokens, output_tokens, reasoning_tokens, cost_usd, raw_usage
              FROM calls WHERE input_tokens IS NOT NULL AND (cost_usd IS NULL OR ?)"""


def price_earlier_calls(
    reader: RunReader, plan: Plan, was: Json, now: Json, reprice: bool
) -> list[lifecycle.Step]:
    """The writes that price them.

    Without `reprice`, a call that has a cost keeps it: the provider's price may really have changed since.
    """
    agent, *judges = plan.endpoints() or [plan.endpoint]
    # A judge that is made in code, and names no model, is the agent's.
    endpoints = {("agent", agent.model): agent} | {("judge", each.model): each for each in (agent, *judges)}
    prices = {key: Prices(endpoint) for key, endpoint in endpoints.items()}
    costs, unpriced, kept = [], 0, 0
    # Reading every call is slow in a large run, and a new budget or concurrency cannot move a price.
    may_differ = any(was[table] != now[table] for table in _TABLES_WITH_PRICES)
    for call in reader.query(_METERED, may_differ or reprice):
        price, usage = prices.get((call["role"], call["model"])), codec.usage_from_columns(call)
        stored, was_paid = call["cost_usd"], call["replay_of"] is None
        cost = price.cost(usage, from_json(call["raw_usage"] or "null")) if price and usage else None
        if cost is None or cost == stored:
            unpriced += was_paid and stored is None
        elif stored is None or reprice:
            costs.append((cost, call["rollout_id"], call["attempt"], call["number"]))
        else:
            kept += was_paid
    if kept:
        log.warning(
            "the old price still stands for %s. If it was wrong, resume with --reprice.",
            count_of(kept, "earlier call"),
        )
    if unpriced and plan.config.max_cost_usd is not None:
        log.warning("max_cost_usd does not count %s with no known price.", count_of(unpriced, "earlier call"))
    touched = {(rollout_id,) for _, rollout_id, _, _ in costs}
    return [(lifecycle.SET_COST, costs), (lifecycle.TOUCH_ROLLOUT, touched)]
