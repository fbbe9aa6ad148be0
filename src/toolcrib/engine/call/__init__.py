"""The values that the phases of a call work with: its request, its outcome and its record."""
