"""The `toolcrib` command, one file a subject.

Each file has a Typer `app`, and imports the library inside its commands so that `--help` stays quick.
Exit status: 0 for success, 1 for a refused call or findings, 2 for wrong usage or unreadable input.
"""

import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from toolcrib.base.errors import ApprovalError, ToolcribError
from toolcrib.hooks.agents import AGENTS

if TYPE_CHECKING:
    import typer

_SUBJECTS = (
    "demo",
    "init",
    "tools",
    "selection",
    "calls",
    "chat",
    "policy",
    "hook",
    "approvals",
    "suspensions",
    "audit",
    "store",
    "versions",
    "serve",
    "keys",
    "mcp",
    "accounts",
    "review",
    "sources",
    "connections",
)


def build_app() -> "typer.Typer":
    from toolcrib.cli.root import root_app

    app = root_app()
    for subject in _SUBJECTS:
        app.add_typer(import_module(f"toolcrib.cli.{subject}").app)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows, or LANG=C, would otherwise choke on Chinese.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    match sys.argv[1:]:
        case ["hook", agent, *words] if agent in AGENTS:
            from toolcrib.hooks.main import run

            run(AGENTS[agent], words)
    try:
        build_app()(prog_name="toolcrib")
    except ToolcribError as error:
        from toolcrib.base.text import visible

        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ApprovalError) else 2)
