"""Plain data and small utilities shared by every layer."""
