"""Sends commands to the engine of a live run."""

import json
import shlex
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import httpx

from vftui.core.errors import InputError
from vftui.store.catalog import shown_path
from vftui.store.folder import RunFolder

Command = Literal["pause", "continue", "stop", "concurrency", "cancel", "retry"]


class NotLive(InputError):
    pass


class Controller:
    """Every call blocks. The engine is looked up each time, so one controller outlasts a resume."""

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

    def send(self, command: Command, value: int | str | list[int] | None = None) -> str:
        """The engine's answer, as a line for the user. Raises InputError if it refuses, NotLive if it is gone."""
        return self._ask("POST", f"/{command}", content=json.dumps(value))

    def live_text(self, rollout_id: int) -> str:
        """The reply that is streaming now; empty if none is."""
        return self._ask("GET", "/live", params={"rollout": rollout_id}, timeout=2)

    def _ask(self, method: str, route: str, **options: Any) -> str:
        path = shown_path(self._folder)
        if not self._folder.is_live():
            raise NotLive(f"{path} is not running. Go on with it: vftui resume {shlex.quote(path)}")
        try:
            address = json.loads(self._folder.control.read_bytes())
            url = f"http://127.0.0.1:{urlsplit(address['url']).port}{route}"
            response = self._http.request(
                method, url, headers={"authorization": f"Bearer {address['token']}"}, **options
            )
            text = str(response.json()["text"])
        except (OSError, ValueError, KeyError, httpx.HTTPError) as error:
            raise NotLive(
                f"the engine of {path} does not answer ({error}). It is starting or ending, "
                "or belongs to another user or machine."
            ) from None
        if response.is_error:
            raise InputError(text)
        return text
