"""Rows of a NeMo Gym dataset, graded by a resources server."""
