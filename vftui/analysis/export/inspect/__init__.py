"""A run as logs that Inspect reads. They are written without Inspect."""
