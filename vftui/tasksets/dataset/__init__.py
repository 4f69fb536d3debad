"""An eval with no Python: rows of a file become tasks, and a matcher scores the replies."""
