"""The example agents."""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.printing import say
from toolcrib.demos import NAMES

app = typer.Typer()


@app.command()
def demo(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(NAMES)}.")] = "shop",
    model: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:NAME", help="Chat live, with a model such as openai:gpt-4o-mini."),
    ] = None,
    lang: Annotated[Literal["en", "zh"] | None, typer.Option(help="By default, your locale's.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Keep the demo's databases here.")] = None,
    web: Annotated[bool, typer.Option("--web", help="Open the web console, with a call to approve.")] = False,
    port: Annotated[int, typer.Option(help="The console's port. By default, any free one.")] = 0,
) -> None:
    """Watch an example agent, with no key and no network; or chat with it."""
    from tempfile import TemporaryDirectory

    from toolcrib.api.registry import ToolRegistry
    from toolcrib.approvals.terminal import terminal_approver
    from toolcrib.demos.playing import MANAGER, play

    if name not in NAMES:
        raise ToolcribError(f"There is no demo {name!r}. Choose from: {', '.join(NAMES)}.")
    chosen = import_module(f"toolcrib.demos.{name}").DEMO
    language = lang or (
        "zh" if (os.environ.get("LC_ALL") or os.environ.get("LANG", "")).startswith("zh") else "en"
    )
    if web:
        from toolcrib.cli.demo_console import serve_demo

        if model:
            raise ToolcribError("Choose either --web or --model.")
        with TemporaryDirectory() as scratch:
            serve_demo(chosen, folder or Path(scratch), language, port)
        return
    with (
        TemporaryDirectory() as scratch,
        ToolRegistry((folder or Path(scratch)) / "toolcrib.db", policy=chosen.policy) as registry,
    ):
        user = chosen.set_up(registry, folder or Path(scratch), language)
        if model:
            from toolcrib import Agent
            from toolcrib.cli.chat import converse

            agent = Agent(model, registry, system=chosen.system(language))
            say(f"{chosen.title(language)} ({model}, Ctrl-D)\n→ {chosen.try_saying(language)}", err=True)
            converse(agent, registry, user=user, operator=MANAGER)
        else:
            play(chosen, registry, user, language, say=say, ask=terminal_approver)
