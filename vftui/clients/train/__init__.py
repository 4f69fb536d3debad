"""The token-in, token-out client, for training."""

from vftui.clients.train.client import TokenClient
from vftui.clients.train.loading import check_renderer

__all__ = ["TokenClient", "check_renderer"]
