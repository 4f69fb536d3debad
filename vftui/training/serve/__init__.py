"""The env server, and the executor that is its client."""
