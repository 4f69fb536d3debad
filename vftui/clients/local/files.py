"""Checks a model's hub id, and that its folder holds a whole chat model."""

import re
from pathlib import Path

from vftui.core.errors import InputError
from vftui.core.text import Json, from_json

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
WHAT_WORKS = "vftui runs instruction-tuned Hugging Face models with safetensors weights."


def check_hub_id(name: str) -> None:
    if not _HUB_ID.fullmatch(name):
        raise InputError(
            f"'local/{name}' names neither a folder nor a model on the Hugging Face hub. "
            "A hub model is written like 'local/HuggingFaceTB/SmolLM2-360M-Instruct'."
        )


def check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"There is no model folder at {folder}. Check the path after 'local/'.")
    if missing := missing_part(folder):
        raise InputError(f"The folder {folder} is not a chat model: it has no {missing}. {WHAT_WORKS}")


def missing_part(folder: Path) -> str | None:
    """Name the first part of a chat model that the folder lacks, if any."""
    return missing_besides_weights(folder) or _missing_weights(folder)


def missing_besides_weights(folder: Path) -> str | None:
    for name in ("config.json", "tokenizer.json"):
        if not (folder / name).is_file():
            return name
    return None if chat_template(folder) else "chat template"


def chat_template(folder: Path) -> str:
    """The source of the model's chat templates; empty for a base model."""
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text("utf-8", errors="replace")
    found = (
        _read(folder / name).get("chat_template") for name in ("chat_template.json", "tokenizer_config.json")
    )
    return str(next(filter(None, found), ""))


def _missing_weights(folder: Path) -> str | None:
    shards = _read(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    if absent := sorted(shard for shard in shards if not (folder / shard).is_file()):
        return str(absent[0])
    return None if any(folder.glob("*.safetensors")) else ".safetensors weights"


def _read(path: Path) -> Json:
    try:
        value = from_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fetch the file again.") from None
    return value if isinstance(value, dict) else {}
