"""Scans: a model reads the transcripts of a run, and answers one question about each."""
