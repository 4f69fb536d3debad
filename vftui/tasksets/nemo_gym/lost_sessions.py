"""Tells a session that the server has lost from an episode that the model got wrong.

A server signs its cookies with a fixed key, so after a restart it takes the old ones and verifies them as 0. No
reply names its process or says that it still knows a session. What the protocol does allow is to make the same
requests in a new session: one that was kept gives the same answers as that, or answers that always vary.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from vftui.clients.replay.noise import Written, noise_between
from vftui.core.errors import TaskError
from vftui.core.text import one_line

# A fair coin gives one side and then the other this many times in 1 of 256 episodes.
REPEATS = 8


@dataclass(frozen=True, slots=True)
class Answers:
    """What a server said in one session."""

    results: list[str]
    """Of the tool calls, in order."""
    reward: float | None
    """None if the session did not get that far."""


Repeat = Callable[[int | None], Awaitable[Answers]]
"""Makes that many of the rollout's tool calls in a new session; given None, all of them and then `/verify`."""


async def require_a_kept_session(own: Answers, repeat: Repeat, since: float) -> None:
    """Raise TaskError if new sessions all agree on an answer that the rollout's own did not give.

    `since` is when the rollout's session began.
    """

    def agree(one: list[str], other: list[str]) -> bool:
        now = time.time()
        return len(one) == len(other) and all(
            noise_between(Written(a, since, now), Written(b, since, now)) is not None
            for a, b in zip(one, other, strict=True)
        )

    again = await repeat(None)
    pairs = enumerate(zip(own.results, again.results, strict=False), 1)
    # Only the first difference tells: after a random handle, say, every later call differs too.
    count = next((count for count, (given, expected) in pairs if not agree([given], [expected])), 0)
    if count:
        expected = again.results[:count]
        if await _always(repeat, count, lambda answers: agree(answers.results, expected)):
            given = own.results[count - 1]
            raise _lost(f"tool call {count} gave {one_line(given, 100)}", one_line(expected[-1], 100))
    if own.reward is None or again.reward is None or again.reward <= own.reward:
        return
    if await _always(repeat, None, lambda answers: answers.reward == again.reward):
        raise _lost(f"/verify gave {own.reward:g}", f"{again.reward:g}")


async def _always(repeat: Repeat, count: int | None, agrees: Callable[[Answers], bool]) -> bool:
    for _ in range(REPEATS - 1):
        if not agrees(await repeat(count)):
            return False
    return True


def _lost(seen: str, expected: str) -> TaskError:
    return TaskError(
        f"the NeMo Gym server seems to have lost this rollout's session, as it does in a restart: {seen}, but the "
        f"same requests give {expected} in each of {REPEATS} new sessions. Resume the run to play it again"
    )
