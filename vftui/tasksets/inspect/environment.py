"""The Python environment that holds Inspect."""

from pathlib import Path

from vftui.core.errors import InputError
from vftui.tasksets.inspect.config import InspectConfig


def python_of(config: InspectConfig) -> Path:
    python = Path(str(config.venv), "bin", "python")
    if not python.exists():
        raise InputError("set taskset.venv to a virtual environment that holds inspect-ai and openai.")
    return python
