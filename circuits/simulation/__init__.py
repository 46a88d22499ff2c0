"""Simulate any circuit on any stimulus, on any backend."""
