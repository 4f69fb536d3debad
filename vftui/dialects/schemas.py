"""JSON schemas for structured output, in the forms that endpoints take."""

from vftui.core.text import Json, to_json_text


def closed_schema(schema: Json) -> Json | None:
    """The schema within what Claude takes, with other bounds in its descriptions. None if it cannot be."""
    from anthropic import transform_schema

    try:
        return None if _would_change(schema) else transform_schema(schema)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _would_change(part: object) -> bool:
    """Whether a part has an object with free keys, which closing would empty, or a reference that would be lost."""
    if not isinstance(part, dict):
        return isinstance(part, list) and any(map(_would_change, part))
    is_free = "properties" not in part or part.get("additionalProperties") or "patternProperties" in part
    if part.get("type") == "object" and is_free:
        return True
    reference = part.get("$ref")
    is_lost = isinstance(reference, str) and not reference.startswith("#/$defs/")
    return is_lost or any(map(_would_change, part.values()))


def asking_for(schema: Json) -> str:
    """An instruction that stands in for a schema which the endpoint cannot enforce."""
    return f"Answer with one JSON object that follows this JSON schema:\n{to_json_text(schema)}"
