"""The `toolcrib` command, one file a subject.

Each file has a Typer `app`, and imports the library inside its commands so that `--help` stays quick.
Exit status: 0 for success, 1 for a refused call or findings, 2 for wrong usage or unreadable input.
"""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from toolcrib.errors import ApprovalError, ToolcribError

_SUBJECTS = (
    "demo",
    "init",
    "tools",
    "selection",
    "calls",
    "chat",
    "policy",
    "approvals",
    "audit",
    "store",
    "versions",
    "server",
    "mcp",
    "accounts",
    "review",
    "sources",
    "connections",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )

    @app.callback()
    def root(
        _: Annotated[
            bool, typer.Option("--version", is_eager=True, callback=_version, help="Print the version.")
        ] = False,
    ) -> None:
        """A tool registry and guarded tool-calling runtime for LLM agents."""

    for subject in _SUBJECTS:
        app.add_typer(import_module(f"toolcrib.cli.{subject}").app)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # A pipe on Windows, or LANG=C, would otherwise choke on Chinese.
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        build_app()(prog_name="toolcrib")
    except ToolcribError as error:
        from toolcrib.text import visible

        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ApprovalError) else 2)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("toolcrib"))
        raise typer.Exit
