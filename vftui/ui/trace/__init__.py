"""A stored attempt, as the tabs of the trace screen. Nothing here draws, so it can run on any thread."""
