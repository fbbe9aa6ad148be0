"""The audit log's rows, and the seals on them."""
