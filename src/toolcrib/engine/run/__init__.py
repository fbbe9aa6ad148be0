"""The phase in which the handler runs, and may ask questions."""
