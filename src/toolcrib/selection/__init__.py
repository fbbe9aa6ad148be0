"""Ranking tools for a task: by words, by meaning, or with a model's help."""
