"""Turns TOML and flags into a checked run config."""
