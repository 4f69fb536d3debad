"""Keeps a copy of a file at a URL, so that a run resumed later reads the same rows."""

import time
from pathlib import Path
from typing import BinaryIO

from vftui.core.errors import InputError, describe
from vftui.core.files import cache_folder, open_atomic
from vftui.core.progress import progress_log
from vftui.core.text import digest
from vftui.core.tls import certificate_problem, trusted_certificates

_REPORT_SECONDS = 0.3

MAX_DOWNLOAD_BYTES = 8 << 30


class DownloadProgress:
    """Logs how much of a download has arrived, a few times a second at most."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._next_report = time.monotonic() + _REPORT_SECONDS
        progress_log.info("downloading %s", name)

    def show(self, done_bytes: float, total_bytes: float | None) -> None:
        if (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            total = f"/{total_bytes / 1e6:.1f}" if total_bytes else ""
            # The figures come first, as a long address is cut at the edge of the screen.
            progress_log.info("downloading %.1f%s MB of %s", done_bytes / 1e6, total, self._name)


def cached_copy(url: str, refresh: bool, key: str = "taskset.path") -> Path:
    copy = cache_folder() / "datasets" / digest(url.encode()).hex()
    if refresh or not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(copy) as file:
            _download(url, file, key)
    return copy


def without_query(url: str) -> str:
    """The URL as messages show it. A signed URL's query is a credential, so it is left out."""
    return url.partition("?")[0]


def _download(url: str, file: BinaryIO, key: str) -> None:
    import httpx

    name = without_query(url)
    progress = DownloadProgress(name)
    try:
        with httpx.stream(
            "GET", url, follow_redirects=True, timeout=30, verify=trusted_certificates()
        ) as reply:
            if reply.status_code != httpx.codes.OK:
                raise InputError(f"cannot download {name}: HTTP {reply.status_code}. Check {key}.")
            length = reply.headers.get("content-length", "")
            for chunk in reply.iter_bytes():
                if file.tell() == 0 and chunk.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
                    raise InputError(f"{name} is a web page. Use the address of the raw file.")
                file.write(chunk)
                progress.show(reply.num_bytes_downloaded, int(length) if length.isdecimal() else None)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise InputError(f"{name} is over {MAX_DOWNLOAD_BYTES >> 30} GB. Download it yourself.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = (
            certificate_problem(error)
            or f"{describe(error)}. Check the connection, or set taskset.path to a copy"
        )
        raise InputError(f"cannot download {name}: {why}.") from None
