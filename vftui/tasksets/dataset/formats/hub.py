"""Rows of a data set on the Hugging Face hub: `hf://owner/name[@revision][/file]`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from vftui.core.errors import InputError, describe, missing_extra
from vftui.core.files import cache_folder
from vftui.core.text import content_key, one_line
from vftui.tasksets.dataset.config import HUB_PREFIX, SourceConfig
from vftui.tasksets.dataset.download import DownloadProgress
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.formats.arrow import MOST_ROWS, arrow_rows


def hub_rows(config: SourceConfig) -> Iterator[Row]:
    try:
        builder = _builder(config)
        splits = list(map(str, builder.config.data_files or builder.info.splits))
        split = config.split or (splits[0] if len(splits) == 1 else "test")
        if split not in splits:
            raise InputError(
                f"{config.path} has no split '{split}'. Set taskset.split to one of: {', '.join(splits)}."
            )
        data = _load_alone(builder, split, config.path)
    except InputError:
        raise
    except Exception as error:  # The library's failures share no base class.
        raise InputError(
            f"cannot load {config.path}: {one_line(describe(error), 600)}\n"
            "Check the id and taskset.subset. A gated or private data set needs HF_TOKEN."
        ) from None
    others = ", ".join(other for other in splits if other != split)
    fix = f"Set taskset.split to one of: {others}." if others else "Use a split that has them."
    # Arrow gives an image as its bytes, with no need for Pillow.
    batches = partial(data.with_format("arrow").iter, batch_size=MOST_ROWS)
    return arrow_rows(batches, data.features.to_dict(), f"{config.path} ({split})", config, fix)


def _builder(config: SourceConfig) -> Any:
    """What the library knows of the data set before it has downloaded any rows."""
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
    datasets.disable_progress_bars()
    find = partial(
        datasets.load_dataset_builder,
        f"{owner}/{name}",
        config.subset,
        data_files=file or None,
        revision=revision or None,
    )
    # In the library's own cache, other programs would take one split for the whole data set.
    folder = cache_folder() / "datasets" / "hub" / content_key([config.path, config.subset, config.split])
    try:
        return find(cache_dir=str(folder))
    except ConnectionError:
        if not datasets.config.HF_HUB_OFFLINE:
            raise
        return find()  # Only to be read: a machine with no network may have been given a copy there.


def _load_alone(builder: Any, split: str, name: str) -> Any:
    """Download and prepare one split. `load_dataset` does so for all, whichever is asked for."""
    if files := builder.config.data_files:  # A builder that reads an earlier copy has none.
        for other in set(files) - {split}:
            del files[other]
            (builder.info.splits or {}).pop(other, None)
        builder.info.size_in_bytes = None  # That of all splits, for which the disk need have no room.
        remote = [url for url in files[split] if url.startswith(HUB_PREFIX)]
        for number, url in enumerate(remote, 1):
            _fetch(url, f"{name} (file {number} of {len(remote)})" if remote[1:] else name)
    builder.download_and_prepare()
    return builder.as_dataset(split)


def _fetch(url: str, name: str) -> None:
    """Put a file in the hub's cache, where `datasets` finds it. That library has no way to report progress."""
    from huggingface_hub import HfFileSystem, hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call, unused-ignore]
            self.progress = DownloadProgress(name)

        def update(self, n: Any = 1) -> None:
            self.n += n or 0
            self.progress.show(self.n, self.total)

    file: Any = HfFileSystem().resolve_path(url)
    hf_hub_download(
        file.repo_id, file.path_in_repo, repo_type=file.repo_type, revision=file.revision, tqdm_class=Bar
    )
