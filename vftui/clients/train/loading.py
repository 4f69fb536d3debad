"""Loads a tokenizer and its renderer."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vftui.config.endpoint import Endpoint
from vftui.core.errors import InputError, describe, missing_extra
from vftui.core.text import Json, one_line


def check_renderer(endpoint: Endpoint) -> None:
    """Raise InputError for what can be known to be wrong without the tokenizer."""
    if not (find_spec("renderers") and find_spec("transformers")):
        raise missing_extra("train", 'client.type = "train"')
    _renderer_config(endpoint)


def load_tokenizer(endpoint: Endpoint) -> Any:
    # Else transformers says at every start that it found no PyTorch, which a tokenizer does not need.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from renderers.base import load_tokenizer

    name = endpoint.renderer_model_name or endpoint.model
    fix = "Set client.renderer_model_name to the hub id or the folder of the model's tokenizer."
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise InputError(f"there is no folder {name}. {fix}")
    try:
        return load_tokenizer(name)
    except Exception as error:
        raise InputError(
            f"cannot load the tokenizer of '{name}' ({one_line(describe(error))}). {fix}"
        ) from error


def build_renderer(endpoint: Endpoint, tokenizer: Any, template_options: Json | None = None) -> Any:
    from renderers import create_renderer

    config = _renderer_config(endpoint)
    try:
        renderer = create_renderer(tokenizer, config, chat_template_kwargs=template_options)
        renderer.render_ids([{"role": "user", "content": "Hello"}], add_generation_prompt=True)
    except Exception as error:
        raise InputError(
            f"the renderer does not fit the tokenizer of '{tokenizer.name_or_path}' "
            f"({one_line(describe(error))}). Set client.renderer to the one for this model."
        ) from error
    return renderer


def _renderer_config(endpoint: Endpoint) -> Any:
    if not endpoint.renderer:
        return None
    from renderers import RendererConfig

    try:
        return TypeAdapter(RendererConfig).validate_python({"name": "auto", **endpoint.renderer})
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f".{part}" for part in first["loc"][1:])
        raise InputError(f"client.renderer{key}: {one_line(first['msg'], 800)}.") from None
