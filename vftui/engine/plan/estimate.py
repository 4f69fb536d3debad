"""Estimates what an eval will cost, before any call, from the size of its prompts and its limits."""

from vftui.clients.pool import judge_endpoint
from vftui.clients.prices import Prices
from vftui.config.endpoint import Endpoint
from vftui.config.plugins import BaselineJudgeConfig
from vftui.core.calls import Usage
from vftui.engine.plan.plan import EvalPlan

SHORT_REPLY, LONG_REPLY, MANY_TURNS = 10, 8000, 30
_CHARS_A_TOKEN = (5.0, 2.5)
# What an agent's later turn adds to its context: its own reply, and a tool's result or a user's answer.
_TURN_REPLY, _TURN_INPUT = 1000, 1000
_JUDGE_PROMPT, _LONG_VERDICT = 300, 2000
_MOST_SAMPLED = 200


def cost_range(plan: EvalPlan, rollouts: int) -> tuple[float, float] | None:
    """Dollars if each rollout is one short reply, and if each goes to its limits. None if a price is not known."""
    config = plan.config
    if config.executor.type == "server":
        return None
    sampled = [
        plan.tasks.task(at).data for at in range(0, len(plan.tasks), len(plan.tasks) // _MOST_SAMPLED + 1)
    ]
    chars = sum(len(data.prompt_text) + len(data.system_prompt or "") for data in sampled) / len(sampled)
    least, most = (round(chars / size) for size in _CHARS_A_TOKEN)
    low, high, each = [], [], 0
    for name, agent in plan.agents.items():
        own, runs = agent.config, config.env.runs_of(name) if config.env else 1
        reply = min(filter(None, (own.sampling.max_tokens, own.max_output_tokens)), default=LONG_REPLY)
        turns = 1 if plan.is_one_plain_turn else own.max_turns or MANY_TURNS
        size = reply if turns == 1 else min(reply, _TURN_REPLY)
        context = turns * most + turns * (turns - 1) // 2 * (size + _TURN_INPUT)
        low.append(_cost(agent.endpoint, least, min(reply, SHORT_REPLY), runs))
        high.append(_cost(agent.endpoint, context // turns, size, turns * runs))
        each = max(each, size)
    judged = config.env.runs_of(plan.agent.name) if config.env else 1
    for judge in (*config.judge_configs, *plan.found_judges):
        endpoint = judge_endpoint(judge, config)
        sides = 2 if isinstance(judge, BaselineJudgeConfig) else 1  # It reads two replies, in both orders.
        verdict = judge.sampling.max_tokens or _LONG_VERDICT
        low.append(_cost(endpoint, least, SHORT_REPLY, sides * judged))
        high.append(_cost(endpoint, _JUDGE_PROMPT + most + sides * each, verdict, sides * judged))
    if None in (*low, *high):
        return None
    return rollouts * sum(filter(None, low)), rollouts * sum(filter(None, high))


def _cost(endpoint: Endpoint, prompt_tokens: int, reply_tokens: int, calls: int) -> float | None:
    cost = Prices(endpoint).cost(Usage(prompt_tokens, reply_tokens))
    return None if cost is None else cost * calls
