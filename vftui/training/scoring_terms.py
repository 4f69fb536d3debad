"""Lets a client check that a server would score its eval as its own config says."""

from vftui.core.text import Json, content_key
from vftui.engine.identity import identity_of
from vftui.engine.plan import Plan

# A request brings the first three. Which runtime `auto` picks depends on the machine.
_FREE = ("model", "sampling", "client", "harness.runtime")


def terms_of(plan: Plan) -> dict[str, str]:
    """Each setting and piece of code that can change a score. Hashed, since anyone may ask a server for them."""
    identity = identity_of(plan)
    settings = {name: value for name, value in identity["settings"].items() if not name.startswith(_FREE)}
    settings["retries"] = plan.config.retries.model_dump()
    return {name: content_key(value) for name, value in (settings | identity["code"]).items()}


def differences(ours: Json, theirs: Json) -> list[str]:
    return sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
