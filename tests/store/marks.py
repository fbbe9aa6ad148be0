import pytest

sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
"""For a test that needs a store, but runs no statement that others do not run on both databases."""
