"""Summaries, statistics, comparisons and exports."""
