"""Example agents. Each module has a `DEMO`, which `toolcrib demo NAME` plays from a script or runs live."""

NAMES = ("shop", "calculator", "database", "email")
