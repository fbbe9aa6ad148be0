"""The REST API, one file a subject. `api.py` puts them together."""
