"""Goes on with a stored run: finds what has changed since it ran, and picks the rollouts to run again."""
