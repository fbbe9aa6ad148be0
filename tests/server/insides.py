"""What the tests of the server and its client need of the library, and cannot have from outside."""

import typer.main

from toolcrib import Limits
from toolcrib.api.host import Host
from toolcrib.base.errors import ConnectionLostError
from toolcrib.cli import build_app
from toolcrib.server import access, signing_keys
from toolcrib.server.mcp import fast_path, sessions
from toolcrib.server.rest import versions
from toolcrib.tools.definitions.schemas import normalise

# The modules are for shortening their times and limits. A handler that raises the error ends as `unknown`.
__all__ = ["ConnectionLostError", "access", "fast_path", "sessions", "signing_keys", "versions"]


def keys_of(registry):
    """Also for a registry in memory, which the command line cannot reach."""
    return Host(registry).keys


def accounts_of(registry):
    return Host(registry).accounts


def normalised(schema):
    return normalise("", schema, Limits())


def commands(command=None, path=()):
    """The name of each command of `toolcrib`."""
    command = command or typer.main.get_command(build_app())
    if path and (not hasattr(command, "commands") or command.invoke_without_command):
        yield " ".join(path)
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*path, name))
