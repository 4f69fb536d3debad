"""Runs a toolset or user with `colocated = true` in a process of its own, in the rollout's folder.

Messages carry Python objects as pickles, since both processes run this user's own code.
"""

import base64
import pickle
from typing import Any


def pack(value: object) -> str:
    return base64.b64encode(pickle.dumps(value)).decode()


def unpack(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))
