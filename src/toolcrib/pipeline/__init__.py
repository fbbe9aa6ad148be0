"""The one way from a door to a handler, one file a step. `pipeline.py` puts them in order."""
