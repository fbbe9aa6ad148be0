"""The `sql` toolkit."""
