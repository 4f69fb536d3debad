"""A run's rollouts, in formats for other tools."""
