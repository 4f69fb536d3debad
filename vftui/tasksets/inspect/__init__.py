"""Runs the tasks of Inspect, unchanged, in a worker with its own environment."""
