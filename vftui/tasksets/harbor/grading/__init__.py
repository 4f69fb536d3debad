"""Grades a step: carries its artifacts, runs its verifier, and tells a 0 from tests that never started."""
