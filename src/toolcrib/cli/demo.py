"""The example agents."""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from toolcrib.cli.printing import say
from toolcrib.demos import NAMES
from toolcrib.errors import ToolcribError

app = typer.Typer()


@app.command()
def demo(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(NAMES)}.")] = "shop",
    lang: Annotated[Literal["en", "zh"] | None, typer.Option(help="By default, your locale's.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Keep the demo's databases here.")] = None,
) -> None:
    """Watch an example agent. It needs no key and no network."""
    from tempfile import TemporaryDirectory

    from toolcrib.approvals.terminal import terminal_approver
    from toolcrib.demos.playing import play
    from toolcrib.registry import ToolRegistry

    if name not in NAMES:
        raise ToolcribError(f"There is no demo {name!r}. Choose from: {', '.join(NAMES)}.")
    chosen = import_module(f"toolcrib.demos.{name}").DEMO
    language = lang or (
        "zh" if (os.environ.get("LC_ALL") or os.environ.get("LANG", "")).startswith("zh") else "en"
    )
    with TemporaryDirectory() as scratch, ToolRegistry((folder or Path(scratch)) / "toolcrib.db") as registry:
        user = chosen.set_up(registry, folder or Path(scratch), language)
        play(chosen, registry, user, language, say=say, ask=terminal_approver)
