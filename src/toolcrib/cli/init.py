"""Starting a project."""

import os
from pathlib import Path
from secrets import token_hex
from typing import Annotated

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.printing import say

app = typer.Typer()

TEMPLATES = Path(__file__).parent / "templates"
KEY_FILE = "toolcrib.keys"


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path(),
    scenes: Annotated[
        bool,
        typer.Option("--scenes", help="Instead, two scenes of built-in tools: data analysis and coding."),
    ] = False,
    keys: Annotated[bool, typer.Option("--keys", help="Write only the key file.")] = False,
) -> None:
    """Write a config, two tools, a policy with its test, and a private key file. Overwrites nothing."""
    template = TEMPLATES / ("scenes" if scenes else "starter")
    files = {
        folder / path.relative_to(template).with_suffix(""): path.read_bytes()
        for path in ([] if keys else sorted(template.rglob("*.in")))
    }
    if scenes and not keys:
        files[folder / "data.sqlite"] = _sample_database()
    write_new(folder, files | {folder / KEY_FILE: new_keys()})
    if keys:
        say(f'Put keys = "{KEY_FILE}" first in the config. If its store exists, run: toolcrib audit set-key')
    else:
        first = "data__list_tables" if scenes else """count_characters '{"text": "你好, world"}'"""
        say(f"Next, in that folder: toolcrib list, then toolcrib call {first}")


def new_keys() -> bytes:
    return "".join(f'{name}_key = "{token_hex(32)}"\n' for name in ("audit", "encryption")).encode()


def write_new(folder: Path, files: dict[Path, bytes]) -> None:
    if taken := [str(target) for target in files if os.path.lexists(target)]:
        raise ToolcribError(f"Nothing was written, because these exist already: {', '.join(taken)}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ignore_own_files(folder)
        for target, content in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o600 if target.name == KEY_FILE else 0o666, exist_ok=False)
            target.write_bytes(content)
            say(f"Wrote {target}")
    except OSError as error:
        raise ToolcribError(f"Cannot write {error.filename}: {error.strerror}.") from error
    key_file = folder / KEY_FILE
    say(f"Back up {key_file}, apart from the store: without it the store cannot be opened. Git ignores it.")


def ignore_own_files(folder: Path) -> None:
    """Add the keys and the store to what git ignores there."""
    gitignore = folder / ".gitignore"
    before = gitignore.read_bytes() if gitignore.exists() else b""
    if lines := [
        each for each in (f"{KEY_FILE}*".encode(), b"toolcrib.db*") if each not in before.splitlines()
    ]:
        with gitignore.open("ab") as file:
            file.write(b"\n" * (before[-1:] not in b"\n") + b"\n".join(lines) + b"\n")


def _sample_database() -> bytes:
    import sqlite3
    from contextlib import closing

    from toolcrib.demos.shop_data import fill

    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        fill(db, "en")
        return db.serialize()
