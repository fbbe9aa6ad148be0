"""Putting what a config describes into a registry: at the start, and again while it serves."""
