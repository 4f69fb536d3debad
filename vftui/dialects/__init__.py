"""The wire formats of model APIs, to and from core types."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from vftui.core.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from vftui.dialects.base import Dialect

DIALECT_NAMES = ("chat", "responses", "messages")


@cache
def get_dialect(name: str) -> "Dialect":
    if name not in DIALECT_NAMES:
        raise InputError(
            f"There is no dialect '{name}'. Use one of {', '.join(DIALECT_NAMES)}."
            + did_you_mean(name, DIALECT_NAMES)
        )
    dialect: Dialect = getattr(import_module(f"{__name__}.{name}"), f"{name.title()}Dialect")()
    return dialect
