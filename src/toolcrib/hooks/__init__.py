"""Guards a coding agent's own tools, through the hooks that it runs before and after each call."""
