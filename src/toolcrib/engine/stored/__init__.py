"""The life of a stored call: reading, resuming, cancelling and settling it, and the queue that runs it."""
