"""Where a rollout's commands run."""
