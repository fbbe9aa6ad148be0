"""Tools as data: definitions, arguments, and the providers' formats."""
