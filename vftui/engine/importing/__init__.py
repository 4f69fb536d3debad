"""Turns another tool's results into a run. Nothing here loads or runs any code that those results name."""
