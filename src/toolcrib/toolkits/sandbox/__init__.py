"""The `code` toolkit."""
