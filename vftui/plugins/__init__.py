"""Turns a name, entry point, module or file into a class."""
