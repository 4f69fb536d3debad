"""Calls a rollout's tools, whether they are methods or live on an MCP server."""
