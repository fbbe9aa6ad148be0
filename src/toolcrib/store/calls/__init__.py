"""Calls that have not ended: tickets and leases."""
