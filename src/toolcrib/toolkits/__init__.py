"""Ready-made tools that are safe to hand to a model.

Each factory returns a list of tools for `registry.register_all`, and is a `builtin` source in the config.
It raises `ToolcribError` for an unknown or wrong option, or if an extra that it needs is not installed.
"""

from toolcrib.toolkits.arithmetic import calculator
from toolcrib.toolkits.database.tools import sql
from toolcrib.toolkits.folder.search import search
from toolcrib.toolkits.folder.tools import files
from toolcrib.toolkits.mail.tools import email
from toolcrib.toolkits.sandbox.tools import code
from toolcrib.toolkits.web.tools import http

__all__ = ["calculator", "code", "email", "files", "http", "search", "sql"]
