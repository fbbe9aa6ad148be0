"""The `email` toolkit."""
