"""The proxy between a harness and the model."""
