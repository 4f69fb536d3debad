"""Read-only queries over many rollouts, for results, reviews and the app."""
