"""Starts an engine, finds one and sends it commands."""
