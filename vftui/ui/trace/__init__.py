"""The trace screen, and the contents of its tabs."""
