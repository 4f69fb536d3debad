"""Scores stored traces again, for `vftui rescore` and for a resume whose scoring has changed."""
