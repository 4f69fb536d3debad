"""A user's command to a live rollout, and the reading of one from the control API."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vftui.core.text import Json

VERBS = ("finish", "say", "allow", "deny", "shell", "shell/read", "shell/type")

_Cells = Annotated[int, Field(ge=0, le=0xFFFF)]


class SteeringCommand(BaseModel):
    """A user's command to a live rollout."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    verb: str
    """One of VERBS, or `held`, which asks for the call that awaits approval."""
    text: str = ""
    call: str | None = None
    """The id of the held call to decide."""
    shell: str | None = None
    role: str | None = None
    trace: int | None = None
    """With `role`, it says which of an episode's agents is meant. Without either, it is the one at work."""
    author: str = "user"
    term: Annotated[str, Field(pattern=r"^[ -~]{0,100}$")] = "xterm"
    size: tuple[_Cells, _Cells] = (24, 80)


def read_command(verb: str, fields: Json) -> SteeringCommand:
    """Read a command from the fields of a request. Raises ValueError, which names each field that is wrong."""
    try:
        return SteeringCommand.model_validate({**fields, "verb": verb})
    except ValidationError as error:
        wrong = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ValueError("; ".join(wrong)) from None
