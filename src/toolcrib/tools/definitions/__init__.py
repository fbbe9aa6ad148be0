"""What a tool is, and how one is made from a function, a model or a file."""
