"""A sample's sandbox: what it needs of the runtime, and the commands and files that it asks for."""
