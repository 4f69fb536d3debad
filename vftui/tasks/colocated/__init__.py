"""Runs a toolset or user with `colocated = true` in a process of its own, in the rollout's folder."""
