"""Runs rollouts."""
