"""The `files` and `search` toolkits, which work inside one folder."""
