"""Runs an eval from a script or a notebook."""
