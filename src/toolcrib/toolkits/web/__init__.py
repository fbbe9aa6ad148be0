"""The `http` toolkit."""
