"""Runs another system's code in a process of its own, with its own Python and in a sandbox."""
