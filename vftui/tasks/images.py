"""Puts an image in a prompt."""

import base64
import io
from typing import Any


def image_data_url(image: Any) -> str:
    """A Pillow image as a PNG data URL, for `ImageUrlSource(url=...)`."""
    with io.BytesIO() as png:
        image.save(png, format="PNG")
        return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode("ascii")
