"""Refuses a harness's skills, headers and runtime, where it cannot honour them."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from vftui.core.errors import InputError, did_you_mean
from vftui.core.secrets import register_secret
from vftui.core.task_data import SkillSource
from vftui.harnesses.base import AnyHarness
from vftui.harnesses.skills import skill_files
from vftui.plugins import registry


class SkillChecks:
    """Checks the skills that one harness is to be given, and reads each folder only once."""

    def __init__(self, harness: AnyHarness) -> None:
        self._harness = harness
        self._checked: set[Path] = set()

    def check(self, owner: str, sources: Iterable[SkillSource]) -> None:
        """`owner` says where they are listed, as in "harness.skills"."""
        for source in sources:
            if not self._harness.SUPPORTS_SKILLS:
                raise InputError(
                    f"{owner}: harness '{self._harness.config.name}' cannot use skills. "
                    "Set harness.id to bash, codex, claude-code or terminus-2."
                )
            if isinstance(source, Path) and source not in self._checked:
                try:
                    skill_files(source)
                except InputError as error:
                    raise InputError(f"{owner}: {error}") from None
                self._checked.add(source)


def check_container(harness: AnyHarness) -> None:
    runtime = harness.config.runtime.type
    if not harness.NEEDS_CONTAINER or runtime == "auto":
        return
    if not registry.resolve(registry.RUNTIME, runtime).SUPPORTS_IMAGE:
        raise InputError(
            f"harness '{harness.config.name}' needs a container, which the {runtime} runtime cannot give. "
            'Set harness.runtime.type to "container" or "auto", or NEEDS_CONTAINER = False in its class.'
        )


def check_headers(harness: AnyHarness, servers: Collection[str]) -> None:
    """Refuse an `mcp_header_env` that would not be sent. `servers` are the prefixes of the toolsets with a url."""
    for server, headers in harness.config.mcp_header_env.items():
        if server not in servers:
            hint = (
                did_you_mean(server, servers) or f" Those that have one are: {', '.join(servers) or 'none'}."
            )
            raise InputError(
                f"harness.mcp_header_env: no toolset with a url has the prefix '{server}'.{hint}"
            )
        for header, variable in headers.items():
            key, value = f"harness.mcp_header_env.{server}.{header}", os.environ.get(variable, "").strip()
            if not value:
                # Its name is not repeated, since a key is easily written there in place of one.
                raise InputError(f"{key} names a variable that is not set. Export it.")
            if not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"{key}: a header cannot hold the line breaks or other characters in {variable}."
                )
            register_secret(value)
            register_secret(value.rpartition(" ")[2])  # The token of "Bearer TOKEN".
