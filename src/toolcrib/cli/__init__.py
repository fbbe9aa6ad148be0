"""The `toolcrib` command, one file a subject.

Each file has a Typer `app`, and imports the library inside its commands so that `--help` stays quick.
Exit status: 0 for success, 1 for a refused call or findings, 2 for wrong usage or unreadable input.
"""

import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from toolcrib.base.errors import ApprovalError, ToolcribError

_SUBJECTS = (
    "demo",
    "init",
    "tools",
    "selection",
    "calls",
    "chat",
    "policy",
    "approvals",
    "suspending",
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

_JOBS = {
    "Get started": "demo init import",
    "Look at tools": "list show export search sources health",
    "Call tools": "call calls chat",
    "Guard calls": "policy approvals suspend unsuspend suspensions",
    "Keep the record": "audit store",
    "Serve": "serve mcp keys accounts",
    "Connect accounts at upstreams": "login logout rekey",
    "Change what is served": "changes versions rollback unpin enable disable",
    "Improve definitions and selection": "lint diff eval learn",
}


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names.split()
                )


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_CommandsByJob,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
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
        # A pipe on Windows, or LANG=C, would otherwise choke on Chinese.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        build_app()(prog_name="toolcrib")
    except ToolcribError as error:
        from toolcrib.base.text import visible

        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ApprovalError) else 2)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("toolcrib"))
        raise typer.Exit
