"""The wire formats of model APIs, to and from core types."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vftui.dialects.base import Dialect


@cache
def get_dialect(name: str) -> "Dialect":
    dialect: Dialect = getattr(import_module(f"{__name__}.{name}"), f"{name.title()}Dialect")()
    return dialect
