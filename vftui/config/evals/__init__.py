"""The evals of a run: how a config expands into them, and how they are saved and read again."""
