"""The end of a rollout, read without loading its trace."""

from dataclasses import dataclass

from vftui.core.messages import Message
from vftui.core.text import Json, from_json
from vftui.store import codec
from vftui.store.connection import read_failure
from vftui.store.reader import RunReader
from vftui.store.rows import RolloutRow

_LAST_MESSAGES = """SELECT m.body FROM nodes n JOIN messages m ON m.hash = n.message
                    WHERE n.rollout_id = ? AND n.attempt = ? ORDER BY n.number DESC LIMIT ?"""


@dataclass(frozen=True, slots=True)
class Glance:
    messages: list[Message]
    """The last ones, oldest first, without the data of their images."""
    prompt: object
    """The task's own, while no message has been sent."""
    info: Json


def glance(reader: RunReader, row: RolloutRow, most: int) -> Glance:
    bodies = reader.query(_LAST_MESSAGES, row.id, row.attempt, most)
    [(info,)] = reader.query("SELECT info FROM rollouts WHERE id = ?", row.id)
    prompt = None if bodies else reader.task(row.task_id).data.get("prompt")
    try:
        messages = [codec.message_from_column(body, lambda _: "data:") for (body,) in reversed(bodies)]
        return Glance(messages, prompt, from_json(info) if info else {})
    except ValueError as error:
        raise read_failure(reader.folder.database, error) from error
