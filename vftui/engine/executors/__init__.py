"""Decides where rollouts run: in this process, or on Ray's workers."""
