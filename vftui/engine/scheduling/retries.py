"""Decides whether a rollout's failures earn it another attempt, and keeps count of each budget."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vftui.config.limits import RetryConfig
from vftui.config.run import RunConfig
from vftui.core.errors import BlockedError, Error


class Retries:
    """Each rule of each table of retries has a budget of its own for each rollout."""

    def __init__(self) -> None:
        self._spent: Counter[tuple[int, str, int]] = Counter()

    def take(self, rollout_id: int, config: RunConfig, failures: Sequence[tuple[str | None, Error]]) -> bool:
        """Spend one retry, if any failure has one left. A failure comes with its role, or None for the env's own."""
        # To ask until a provider's filter gives way would change the score, and an attempt asks for every role.
        if any(error.type == BlockedError.__name__ for _, error in failures):
            return False
        for name, table, error in _tables(config, failures):
            rule, budget = table.budget_for(error)
            if self._spent[rollout_id, name, rule] < budget:
                self._spent[rollout_id, name, rule] += 1
                return True
        return False


def _tables(
    config: RunConfig, failures: Sequence[tuple[str | None, Error]]
) -> Iterator[tuple[str, RetryConfig, Error]]:
    """The roles' own come first, so that the episode's are left for what nothing else covers."""
    if config.env:
        roles = config.env.roles
        yield from ((f"env.{role}", roles[role].retries, error) for role, error in failures if role in roles)
        yield from (("env", config.env.retries, error) for _, error in failures)
    yield from (("rollout", config.retries.rollout, error) for _, error in failures)
