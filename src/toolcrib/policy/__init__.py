"""Requirements, quotas and approval rules: what users write, and how a call is judged by them."""
