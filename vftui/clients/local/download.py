"""Fetches a model from the Hugging Face hub into the hub's own cache."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import (
    HfApi,
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import tqdm

from vftui.clients.local.files import WHAT_WORKS, missing_besides_weights, missing_part
from vftui.core.errors import InputError, describe
from vftui.core.text import one_line

_SMALL_FILES = (
    "config.json", "generation_config.json", "tokenizer_config.json", "chat_template.json",
    "chat_template.jinja", "model.safetensors.index.json", "tokenizer.json",
)  # fmt: skip
_REPORT_SECONDS = 0.3


def fetch(hub_id: str, report: Callable[[str], None]) -> Path:
    """Download a model and return its folder in the cache. A complete copy there is used without any request."""
    try:
        cached = try_to_load_from_cache(hub_id, "config.json")
        if isinstance(cached, str) and not missing_part(Path(cached).parent):
            return Path(cached).parent
        report(f"looking up {hub_id}")
        return _download(hub_id, report)
    except InputError:
        raise
    except Exception as error:
        raise InputError(_explain(hub_id, error)) from error


def _download(hub_id: str, report: Callable[[str], None]) -> Path:
    names = [file.rfilename for file in HfApi().model_info(hub_id, timeout=30).siblings or []]
    weights = [name for name in names if "/" not in name and name.endswith(".safetensors")]
    # Some publishers add a second copy of the weights in a layout of their own.
    weights = [name for name in weights if name.startswith("model")] or weights
    small = [Path(hf_hub_download(hub_id, name)) for name in _SMALL_FILES if weights and name in names]
    missing = missing_besides_weights(small[0].parent) if small else ".safetensors weights with a config.json"
    if missing:
        raise InputError(f"'{hub_id}' is not a chat model: it has no {missing}. {WHAT_WORKS}")

    folder = small[0].parent
    sizes = {name: get_hf_file_metadata(hf_hub_url(hub_id, name)).size or 0 for name in weights}
    progress = _Progress(hub_id, sum(sizes.values()), report)
    for name, size in sizes.items():
        # A snapshot folder is named after its commit, so every file comes from the same one.
        hf_hub_download(hub_id, name, revision=folder.name, tqdm_class=progress.bar_class())
        progress.finish_file(size)
    return folder


class _Progress:
    """Reports how much of a model's weights has been downloaded."""

    def __init__(self, hub_id: str, total_bytes: int, report: Callable[[str], None]) -> None:
        self._finished_bytes = 0
        self._hub_id = hub_id
        self._total_bytes = total_bytes
        self._report = report
        self._next_report = 0.0
        self._show(0)

    def finish_file(self, size: int) -> None:
        self._finished_bytes += size

    def bar_class(self) -> type[tqdm]:
        """A progress bar class that reports here. The hub library has no other hook for progress."""
        show = self._show

        class Bar(tqdm):
            def update(self, n: Any = 1) -> None:
                self.n += n or 0
                show(self.n)

        return Bar

    def _show(self, file_bytes: float) -> None:
        if (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            done = self._finished_bytes + file_bytes
            self._report(f"downloading {self._hub_id} {done / 1e6:.0f}/{self._total_bytes / 1e6:.0f} MB")


def _explain(hub_id: str, error: Exception) -> str:
    if isinstance(error, errors.GatedRepoError):
        return f"'{hub_id}' is gated. Accept its terms on its Hugging Face page, then set HF_TOKEN."
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return (
            f"The Hugging Face hub has no model '{hub_id}' open to you (HTTP {error.response.status_code}). "
            "Check the spelling, or set HF_TOKEN for a private model."
        )
    return (
        f"Cannot download '{hub_id}' ({one_line(describe(error))}). "
        "Check the network and the free disk space, or put a model's folder after 'local/'."
    )
