"""The public classes. Each checks what it is given, and delegates."""
