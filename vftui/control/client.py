"""Sends commands to the engine of a live run."""

import json
import shlex
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import httpx

from vftui.core.errors import InputError
from vftui.core.interventions import user_name
from vftui.core.text import Json
from vftui.store.run_folders.catalog import shown_path
from vftui.store.run_folders.folder import RunFolder

Command = Literal[
    "pause", "continue", "stop", "concurrency", "cancel", "retry", "finish", "say", "allow", "deny"
]
_INTERVENTIONS = ("finish", "say", "allow", "deny")


class NotLive(InputError):
    """The run has no engine, or its engine does not answer."""


class Controller:
    """Sends commands to a run's engine. Each call blocks and looks the engine up, so it outlasts a resume."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        # Plain HTTP on loopback: no proxy, and no certificates to load.
        self._http = httpx.Client(trust_env=False, verify=False, timeout=60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(self, command: Command, value: int | str | list[int] | Json | None = None) -> str:
        """Send a command, and return the engine's answer for the user. Raises InputError if it refuses, or NotLive."""
        if command in _INTERVENTIONS:
            value = {"author": user_name()} | (value if isinstance(value, dict) else {"rollout": value})
        return str(self._ask("POST", f"/{command}", content=json.dumps(value))["text"])

    def shell(self, route: str, rollout: str, **fields: object) -> Json:
        """Send a request about a shell in a rollout's runtime. `route` is `/read`, `/type`, or empty to open one."""
        body = {"rollout": rollout, "author": user_name(), **fields}
        return self._ask("POST", f"/shell{route}", content=json.dumps(body))

    def held_calls(self) -> list[Json]:
        """The `rollout`, `id`, `name` and `arguments` of each call that awaits approval."""
        return list(self._ask("GET", "/held")["calls"])

    def held_call(self, rollout_id: int) -> Json | None:
        return next(iter(self._ask("GET", "/held", params={"rollout": rollout_id})["calls"]), None)

    def live_text(self, rollout_id: int) -> str:
        """The reply that is streaming now; empty if none is."""
        return str(self._ask("GET", "/live", params={"rollout": rollout_id}, timeout=2)["text"])

    def _ask(self, method: str, route: str, **options: Any) -> Json:
        path = shown_path(self._folder)
        if not self._folder.is_live():
            raise NotLive(f"{path} is not running. Go on with it: vftui resume {shlex.quote(path)}")
        try:
            address = json.loads(self._folder.control.read_bytes())
            url = f"http://127.0.0.1:{urlsplit(address['url']).port}{route}"
            response = self._http.request(
                method, url, headers={"authorization": f"Bearer {address['token']}"}, **options
            )
            answer: Json = response.json()
            text = str(answer["text"])
        except (OSError, ValueError, KeyError, httpx.HTTPError) as error:
            raise NotLive(
                f"the engine of {path} does not answer ({error}). It is starting or ending, "
                "or belongs to another user or machine."
            ) from None
        if response.is_error:
            raise InputError(text)
        return answer
