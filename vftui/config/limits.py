"""The tables of time limits and of retries, which the run, an env and each role have."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from vftui.config.base import BaseConfig, CountOrZero, Seconds
from vftui.core.errors import Error


class TimeoutConfig(BaseConfig):
    """Seconds of active time in each phase. Unset, the task's own limit holds; without one there is none."""

    boot: Seconds | None = None
    setup: Seconds | None = None
    rollout: Seconds | None = None
    finalize: Seconds | None = None
    scoring: Seconds | None = None


def _status(value: Any) -> int | str:
    if not re.fullmatch(r"[1-5](\d\d|xx)", text := str(value), re.ASCII):
        raise ValueError('should be an HTTP status, such as 429, or a class of them, such as "5xx"')
    return int(text) if text.isdecimal() else text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | str) else value


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"should be a regular expression: {error}") from None
    return text


class RetryRule(BaseConfig):
    """A number of retries for the errors that match all of the keys that it sets."""

    type: str | None = None
    status_code: Annotated[
        list[Annotated[int | str, PlainValidator(_status)]] | None, BeforeValidator(_listed)
    ] = None
    message: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression, which is searched for."""
    max_retries: CountOrZero

    def matches(self, error: Error) -> bool:
        status = error.status_code
        return (
            self.type in (None, error.type)
            and (
                self.status_code is None
                or (status is not None and not {status, f"{status // 100}xx"}.isdisjoint(self.status_code))
            )
            and (self.message is None or re.search(self.message, error.message) is not None)
        )


class RetryConfig(BaseConfig):
    """How often a rollout is attempted again after an error. The first rule that matches decides."""

    max_retries: CountOrZero = 0
    """For the errors that no rule matches."""
    include: list[str] = Field(default_factory=list)
    """The error types that `max_retries` is for; empty means all."""
    exclude: list[str] = Field(default_factory=list)
    rules: list[RetryRule] = Field(default_factory=list, exclude_if=lambda rules: not rules)

    def budget_for(self, error: Error) -> tuple[int, int]:
        """The place of the rule that decides (the default comes after the last), and the retries that it gives."""
        for place, rule in enumerate(self.rules):
            if rule.matches(error):
                return place, rule.max_retries
        if error.type not in self.exclude and error.type in (self.include or [error.type]):
            return len(self.rules), self.max_retries
        return len(self.rules), 0


class RunRetryConfig(BaseConfig):
    rollout: RetryConfig = Field(default_factory=RetryConfig)
