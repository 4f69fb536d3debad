"""Prices the calls that a run made before it was given a price. Their tokens were stored."""

import logging

from vftui.clients.prices import Prices
from vftui.core.formatting import count_of
from vftui.core.usage import PICO
from vftui.engine.plan import Plan
from vftui.store import codec, statements
from vftui.store.reader import RunReader

log = logging.getLogger(__name__)

_UNPRICED = """SELECT rollout_id, attempt, number, role, model, replay_of, input_tokens, cache_read_tokens,
                      cache_write_tokens, output_tokens, reasoning_tokens, cost_usd
               FROM calls WHERE cost_usd IS NULL AND input_tokens IS NOT NULL"""


def price_earlier_calls(reader: RunReader, plan: Plan) -> tuple[list[statements.Step], int]:
    """The writes, and what they add to the run's cost, in picodollars. A call that has a cost keeps it."""
    agent, *judges = plan.endpoints() or [plan.endpoint]
    # A judge that is made in code, and names no model, is the agent's.
    endpoints = {("agent", agent.model): agent} | {("judge", each.model): each for each in (agent, *judges)}
    prices = {key: Prices(endpoint) for key, endpoint in endpoints.items()}
    costs, added, left = [], 0, 0
    for call in reader.query(_UNPRICED):
        price, usage = prices.get((call["role"], call["model"])), codec.usage_from_columns(call)
        cost, was_paid = price.cost(usage) if price and usage else None, call["replay_of"] is None
        if cost is None:
            left += was_paid
        else:
            costs.append((cost, call["rollout_id"], call["attempt"], call["number"]))
            added += was_paid * round(cost * PICO)
    if left and plan.config.max_cost_usd is not None:
        log.warning("max_cost_usd does not count %s with no known price.", count_of(left, "earlier call"))
    touched = {(rollout_id,) for _, rollout_id, _, _ in costs}
    return [(statements.SET_COST, costs), (statements.TOUCH_ROLLOUT, touched)], added
