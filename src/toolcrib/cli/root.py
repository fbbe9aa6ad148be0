"""The command's own options, and its help, which lists the others by job."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

_JOBS = {
    "Get started": "demo init import",
    "Look at tools": "list show export search sources health",
    "Call tools": "call calls chat",
    "Guard calls": "policy hook approvals suspend unsuspend suspensions",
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


def root_app() -> typer.Typer:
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

    return app


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("toolcrib"))
        raise typer.Exit
