"""Runs one rollout: its episode, and each agent's run within that."""
