"""Goes on with a stored run, or scores it again."""
