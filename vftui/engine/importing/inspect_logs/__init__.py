"""Reads the logs of Inspect, without Inspect and without running any code of their tasks."""
