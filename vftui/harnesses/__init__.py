"""How a model attempts a task."""
