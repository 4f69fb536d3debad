"""The one rule for reward files, and for adding up steps."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean

from vftui.core.errors import TaskError
from vftui.core.trace import finite

Scores = dict[str, float]


def read_scores(file_name: str, text: str, reward_key: str) -> Scores:
    """What a reward file holds. The reward is under `reward_key`; anything unclear is an error."""
    if not (text := text.removeprefix("\ufeff").strip()):
        raise TaskError(f"the verifier's {file_name} is empty")
    is_json = file_name.endswith(".json")
    try:
        found = json.loads(text, object_pairs_hook=_no_repeats) if is_json else {reward_key: float(text)}
    except (ValueError, RecursionError) as error:
        raise TaskError(f"the verifier's {file_name} cannot be read: {str(error)[:200]}") from None
    if not isinstance(found, dict) or not found:
        raise TaskError(
            f'the verifier\'s {file_name} holds {text!r:.80}, and not an object like {{"reward": 1}}'
        )
    scores = {name: finite(f"{name!r:.80} in {file_name}", value) for name, value in found.items()}
    if reward_key in scores:
        return scores
    if len(scores) == 1 and reward_key == "reward":
        return {reward_key: next(iter(scores.values())), **scores}
    raise TaskError(
        f"the verifier's {file_name} has no '{reward_key}'. "
        f"Set taskset.reward_key to the one that is the reward: {', '.join(scores):.200}"
    )


def _no_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it has the same key twice")
    return found


def falls_short(scores: Scores, least: float | Mapping[str, float] | None, reward_key: str) -> bool:
    if least is None:
        return False
    bars = least if isinstance(least, Mapping) else {reward_key: least}
    return any(name not in scores or scores[name] < bar for name, bar in bars.items())


def combined(steps: Sequence[Scores], strategy: str) -> Scores:
    """As in Harbor, a key that a graded step leaves out counts as 0 there. The reward itself is never left out."""
    if strategy == "final":
        return steps[-1]
    names = dict.fromkeys(name for scores in steps for name in scores)
    return {name: fmean(scores.get(name, 0.0) for scores in steps) for name in names}
