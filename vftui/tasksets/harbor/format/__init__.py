"""Reads a task's folder: its task.toml, steps, files, variables, Compose file and MCP servers."""
