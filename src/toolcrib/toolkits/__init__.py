"""Ready-made tools that are safe to hand to a model.

Each factory returns a list of tools for `registry.register_all`, and is also a `builtin` source in the config.
"""

from toolcrib.toolkits.arithmetic import calculator
from toolcrib.toolkits.database.tools import sql
from toolcrib.toolkits.mail.tools import email

__all__ = ["calculator", "email", "sql"]
