"""One module for each model API: how to ask it for a turn, and how to read what it says."""
