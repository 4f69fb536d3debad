"""Decides which rollout starts next, which is tried again, and which a race makes needless."""
