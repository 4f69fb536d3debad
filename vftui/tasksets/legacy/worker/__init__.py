"""The program that runs a v0 environment, in its own Python. Of vftui, it imports only `core.child`."""
