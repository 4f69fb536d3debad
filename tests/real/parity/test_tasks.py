"""A task's hash, its rewards and what the config plugs in, under verifiers 0.4 and under vftui."""

import pytest

from tests.endpoint import Reply, Tokens
from tests.real.parity.comparison import local

pytestmark = pytest.mark.usefixtures("offline")


def test_identity_weights_and_plugged_rewards(both):
    rewards = {"brief": {"fn": "ledger.brevity", "weight": 0.5}, "balance": {"weight": 0.25}}
    env = {"taskset": {"id": "ledger", "task": {"rewards": rewards}}, "agent": local()}
    config = {"env": env, "select": {"exclude": {"ids": ["skipped"]}}}
    ours = both(lambda: Reply("Four", usage=Tokens(100, 10)), config)
    first, second = sorted(ours.traces(), key=lambda trace: trace["metrics"]["place"])
    assert (first["metrics"]["place"], second["metrics"]["place"]) == (1, 2)
    assert first["rewards"] == {"opened": (0, 3), "balance": (102, 0.25), "brief": (0.25, 0.5)}
