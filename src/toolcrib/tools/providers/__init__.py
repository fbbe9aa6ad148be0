"""Tools, calls and results in each API's wire format. Pure conversions: nothing here imports an SDK."""
