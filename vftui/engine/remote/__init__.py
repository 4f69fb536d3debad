"""Runs attempts on other machines. Only cluster.py knows that the transport is Ray."""
