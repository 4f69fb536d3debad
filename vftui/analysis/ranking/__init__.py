"""Many evals side by side: the table, its ties, the grid of tasks and the test of a race."""
