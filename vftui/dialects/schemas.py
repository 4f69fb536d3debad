"""JSON schemas for structured output, in the forms that endpoints take."""

import re

from vftui.core.text import Json, to_json_text

_HAS_A_MAP = re.compile(r'"additionalProperties": ?(true|\{)')


def closed_schema(schema: Json) -> Json | None:
    """The schema within what Claude takes, with other bounds in its descriptions. None if it cannot be."""
    from anthropic import transform_schema

    try:
        # Closing an object whose keys are free would force it to be empty.
        return None if _HAS_A_MAP.search(to_json_text(schema)) else transform_schema(schema)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def asking_for(schema: Json) -> str:
    """An instruction that stands in for a schema which the endpoint cannot enforce."""
    return f"Answer with one JSON object that follows this JSON schema:\n{to_json_text(schema)}"
