"""Reads the traces.jsonl of verifiers: a trace a line in 0.2, and an episode a line in later versions."""
