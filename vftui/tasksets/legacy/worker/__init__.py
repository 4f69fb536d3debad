"""The program that runs a v0 environment, in its own Python. It imports no other part of vftui."""
