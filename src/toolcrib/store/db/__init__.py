"""Connections, transactions and keys."""
