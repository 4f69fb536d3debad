"""Loads a config's tasks, and checks them before any model is called."""
