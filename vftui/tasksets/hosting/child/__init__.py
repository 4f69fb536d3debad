"""Runs in the environment's own Python, where vftui need not be installed."""
