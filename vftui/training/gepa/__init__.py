"""Optimises a system prompt with the `gepa` library."""
