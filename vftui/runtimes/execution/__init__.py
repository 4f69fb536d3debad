"""Running programs in a runtime: starting them, reading their output, and ending them."""
