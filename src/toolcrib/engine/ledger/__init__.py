"""The one owner of the transactions that start and finish calls."""
