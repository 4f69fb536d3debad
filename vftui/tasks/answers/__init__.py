"""Reads and compares the answers in replies, for matchers and judges."""
