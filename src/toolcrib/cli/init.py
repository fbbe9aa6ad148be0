"""Starting a project."""

from pathlib import Path
from typing import Annotated

import typer

from toolcrib.cli.printing import say
from toolcrib.errors import ToolcribError

app = typer.Typer()

_TEMPLATES = Path(__file__).parent / "templates"


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path(),
    scenes: Annotated[
        bool,
        typer.Option("--scenes", help="Instead, two scenes of built-in tools: data analysis and coding."),
    ] = False,
) -> None:
    """Write a toolcrib.toml and a module with two tools. Overwrites nothing."""
    template = _TEMPLATES / ("scenes" if scenes else "starter")
    files = {
        folder / path.relative_to(template).with_suffix(""): path.read_bytes()
        for path in sorted(template.rglob("*.in"))
    }
    if scenes:
        files[folder / "data.sqlite"] = _sample_database()
    if taken := [str(target) for target in files if target.exists()]:
        raise ToolcribError(f"Nothing was written, because these exist already: {', '.join(taken)}.")
    try:
        for target, content in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            say(f"Wrote {target}")
    except OSError as error:
        raise ToolcribError(f"Cannot write {error.filename}: {error.strerror}.") from error
    first = "data__list_tables" if scenes else """count_characters '{"text": "你好, world"}'"""
    say(f"Next, in that folder: toolcrib list, then toolcrib call {first}")


def _sample_database() -> bytes:
    import sqlite3
    from contextlib import closing

    from toolcrib.demos.shop_data import fill

    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        fill(db, "en")
        return db.serialize()
