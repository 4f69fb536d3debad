"""`local/<hub id or folder>`: a real model, served on loopback by a child process."""

from vftui.clients.local.launch import (
    LocalEndpoint,
    check_local_model,
    runner_is_unavailable,
    serve_local_model,
)

__all__ = ["LocalEndpoint", "check_local_model", "runner_is_unavailable", "serve_local_model"]
