"""Definitions under review: what changed between two sets, and what is wrong with one."""
