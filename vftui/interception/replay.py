"""Replays one agent's run: answers from the replay cache, restores the clock, and marks where the run diverged."""

import asyncio
import re

from vftui.clients.client import CallResult, replayed
from vftui.clients.context import CallContext
from vftui.clients.replay.cache import CachedReply, Question
from vftui.core.messages import AssistantMessage, calls_of, text_of
from vftui.core.traces.graph import Change

_STARTS_BACKGROUND_WORK = re.compile(
    r"(?<![&>|])&(?=[\s)\"']|\\n|$)|\b(?:nohup|setsid|tmux|screen -\w*d)\b|background\"?: ?true"
)


class Replay:
    """Finds and serves the cached replies for one session, until its requests go to the model."""

    def __init__(self, caller: CallContext) -> None:
        self._caller = caller
        self._seconds: float | None = 0.0
        """How much of the time limit the replayed calls had used. None once a call has gone to the model."""
        self._keeps_pace = False
        self._marks: dict[int, set[CachedReply]] = {}
        """Each node that is marked as diverged, with the stored replies that no request has used since."""
        self._own_changes: dict[int, Change | None] = {}
        """What each node that has been marked said before."""

    def find(self, previous: str | None, thread: list[int], asked: Question) -> CachedReply | None:
        """The stored reply to a request. `thread` holds the node of each message of `asked`."""
        found = self._caller.replay_cache.take_reply(previous, asked)
        # Threads race, so a request that seemed to replace a stored reply may only have come before its owner.
        for index, unused in list(self._marks.items()):
            unused.discard(found.reply)
            if not unused:
                del self._marks[index]
                self._mark(index, diverged=False)
        if found.passed_over and thread:
            self._marks.setdefault(thread[found.differs_at], set()).update(found.passed_over)
            self._mark(thread[found.differs_at], diverged=True)
        clock, reply = self._caller.clock, found.reply
        late_at = reply.call.active_seconds if reply else found.timed_out_at
        if late_at is None or not clock.is_past_limit(late_at):
            return reply
        # It ran out of time here before, and asking again would give the model a second chance to be quick.
        # Without any reply in time it was an error, though, and so is tried afresh.
        if self._caller.recorder.trace.num_turns or reply is None:
            clock.run_out()
        return None

    async def answer(self, cached: CachedReply, prompt_node: int | None) -> CallResult:
        # What the model started in the background went on while it thought, and must get as far again.
        if self._keeps_pace:
            with self._caller.waiting("replaying"):
                await asyncio.sleep(cached.call.time.duration)
        self._keeps_pace |= _starts_background_work(cached.call.reply)
        # Replay is off the clock. After the last cached reply, the clock goes on from where it stood.
        if self._seconds is not None:
            self._seconds = max(self._seconds, cached.call.active_seconds)
            more = self._caller.replay_cache.has_reply_after(cached.origin)
            self._caller.clock.set(0.0 if more else self._seconds)
        return replayed(self._caller, cached, prompt_node)

    def go_live(self) -> None:
        """Restore the time that the replayed calls had used. Called before a request goes to the model."""
        if self._seconds:
            self._caller.clock.set(max(self._caller.clock.elapsed, self._seconds))
        self._seconds = None

    def _mark(self, index: int, diverged: bool) -> None:
        recorder = self._caller.recorder
        node = recorder.trace.nodes[index]
        own = self._own_changes.setdefault(index, node.change)
        node.change = "diverged" if diverged else own
        recorder.save_node(index)


def _starts_background_work(reply: AssistantMessage | None) -> bool:
    """Whether a reply starts a background process, in a tool call or in its text, where some agents put commands."""
    commands = [call.arguments for call in calls_of(reply)] or [text_of(reply.content)] if reply else []
    return any(map(_STARTS_BACKGROUND_WORK.search, commands))
