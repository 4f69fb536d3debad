"""verifiers v0 environments, each run by verifiers itself in a process of its own."""
