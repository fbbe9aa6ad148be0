"""One module for each wire format. Each is a `common.Format`."""
