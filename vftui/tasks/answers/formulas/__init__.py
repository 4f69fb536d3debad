"""Compares formulas with math-verify, in a process of its own."""
