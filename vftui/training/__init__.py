"""The env server, and prompt optimisation."""
