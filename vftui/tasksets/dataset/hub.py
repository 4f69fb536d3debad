"""Rows of a data set on the Hugging Face hub: `hf://owner/name[@revision][/file]`."""

import sys
from collections.abc import Iterator
from typing import Any

from vftui.core.errors import InputError, describe, missing_extra
from vftui.core.text import one_line
from vftui.tasksets.dataset.arrow import MOST_ROWS, rows_of
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.source_config import HUB_PREFIX, SourceConfig


def hub_rows(config: SourceConfig) -> Iterator[Row]:
    splits = _load(config)
    split = config.split or (next(iter(splits)) if len(splits) == 1 else "test")
    if split not in splits:
        raise InputError(
            f"{config.path} has no split '{split}'. Set taskset.split to one of: {', '.join(splits)}."
        )
    # Arrow gives an image as its bytes, with no need for Pillow.
    batches = splits[split].with_format("arrow").iter(batch_size=MOST_ROWS)
    for number, values in enumerate(rows_of(batches), 1):
        yield Row(f"{config.path} ({split}), row {number}", values)


def _load(config: SourceConfig) -> Any:
    owner, _, rest = config.path.removeprefix(HUB_PREFIX).removeprefix("datasets/").partition("/")
    repository, _, file = rest.partition("/")
    name, _, revision = repository.partition("@")
    if not owner or not name:
        raise InputError(f"{config.path} should be written as hf://owner/name.")
    try:
        import datasets  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise missing_extra("data", "reading an hf:// data set") from None
    # It would otherwise report each load to a host that the config does not name.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    if not sys.stderr.isatty():
        datasets.disable_progress_bars()
    try:
        return datasets.load_dataset(
            f"{owner}/{name}", config.subset, data_files=file or None, revision=revision or None
        )
    except Exception as error:  # Its failures share no base class.
        raise InputError(
            f"cannot load {config.path}: {one_line(describe(error), 600)}\n"
            "Check the id and taskset.subset. A gated or private data set needs HF_TOKEN."
        ) from None
