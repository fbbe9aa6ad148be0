"""From what a model sent to validated arguments: parse, repair, validate, and keep secrets."""
