"""Envs: how one task becomes an episode of one or more agents."""
