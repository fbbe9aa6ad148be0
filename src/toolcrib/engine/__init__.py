"""The local backend: every call goes through its phases."""
