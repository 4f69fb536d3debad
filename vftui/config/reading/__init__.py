"""Reads config files and flags into checked configs, and explains what is wrong with them."""
