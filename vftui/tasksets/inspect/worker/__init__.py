"""The worker. It runs in the environment that holds Inspect, and imports nothing of vftui but the channel."""
