"""The steps between a front end and a handler, and nothing else. `pipeline.py` lists them in order."""
