"""Hashes the code behind a run's scores, so that a resume can tell what has changed."""
