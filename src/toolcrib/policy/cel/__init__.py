"""CEL. The library parses and checks it, and runs its functions on text and time.

Operators and loops run here. The library's round in binary, copy a list for each item that they add to it,
stop after 10,000 items in all, and cannot pause for a lookup or say which part of a condition decided.
"""
