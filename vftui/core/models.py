"""The base of every strict pydantic model."""

from pydantic import BaseModel, ConfigDict


class StrictBaseModel(BaseModel):
    """A pydantic model that refuses unknown keys."""

    # Most models go unused in any one command, so each is built on first use.
    model_config = ConfigDict(extra="forbid", defer_build=True)
