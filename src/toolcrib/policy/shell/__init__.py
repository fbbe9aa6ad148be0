"""The commands in a shell line, for `commands(text)`."""
