"""Runs as folders on disk: where each one is, how they are listed, and how a name finds one."""
