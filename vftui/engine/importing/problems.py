"""Says in a few words why a source's record was not valid."""

from pydantic import ValidationError

from vftui.core.text import one_line


def first_problem(error: ValidationError) -> str:
    """Such as "`nodes.3.message` is missing". It quotes no value, which might be a key."""
    # Of the ways in which a value fails to be one of several types, the one that got furthest says most.
    problem = max(error.errors(include_input=False, include_url=False), key=lambda each: len(each["loc"]))
    place = one_line(".".join(map(str, problem["loc"])))
    if problem["type"] == "missing":
        return f"`{place}` is missing"
    reason = problem["msg"].removeprefix("Value error, ")
    return one_line(f"`{place}`: " * bool(place) + reason[:1].lower() + reason[1:], 400)
