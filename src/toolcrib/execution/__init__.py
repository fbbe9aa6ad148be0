"""What the steps of the pipeline work with: a call's state, its outcome, its record and its lease."""
