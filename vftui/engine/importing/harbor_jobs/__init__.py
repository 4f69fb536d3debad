"""Reads the folder of a Harbor job, or of one trial."""
