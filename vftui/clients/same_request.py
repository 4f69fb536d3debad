"""Whether a stored call's settings ask what a new call's would, although vftui now puts them another way."""

from vftui.core.text import Json
from vftui.dialects.fields import only, section, without
from vftui.dialects.schemas import closed_schema
from vftui.dialects.settings import LIMITS

# These change how a reply comes, and not what it says.
_DELIVERY = ("stream", "stream_options", "include")
_SCHEMA_PLACES = (("response_format", "json_schema"), ("output_config", "format"), ("text", "format"))


def ask_the_same(stored: Json, wanted: Json, at_any_limit: bool) -> bool:
    """`at_any_limit` is for a reply that ended by itself, where the limit is only vftui's default."""
    return stored == wanted or _plain(stored, at_any_limit) == _plain(wanted, at_any_limit)


def _plain(settings: Json, at_any_limit: bool) -> Json:
    plain = without(settings, *_DELIVERY, *LIMITS)
    if not at_any_limit:
        plain["max_tokens"] = list(only(settings, *LIMITS).values())
    for outer, inner in _SCHEMA_PLACES:
        form = section(section(settings, outer), inner)
        if schema := section(form, "schema"):
            form = {**form, "schema": closed_schema(schema) or schema, "strict": bool(form.get("strict"))}
            plain[outer] = {**settings[outer], inner: form}
    return plain
