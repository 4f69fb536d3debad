"""The ranking of several evals, and the grid of their tasks."""
