"""Starting a project."""

from pathlib import Path
from typing import Annotated

import typer

from toolcrib.cli.printing import say
from toolcrib.errors import ToolcribError

app = typer.Typer()

_TEMPLATES = Path(__file__).parent / "templates"


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path()) -> None:
    """Write a toolcrib.toml and a module with two tools. Overwrites nothing."""
    template = _TEMPLATES / "starter"
    files = {
        folder / path.relative_to(template).with_suffix(""): path for path in sorted(template.rglob("*.in"))
    }
    if taken := [str(target) for target in files if target.exists()]:
        raise ToolcribError(f"{' and '.join(taken)} already there, so nothing was written.")
    try:
        for target, source in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
            say(f"Wrote {target}")
    except OSError as error:
        raise ToolcribError(f"Cannot write {error.filename}: {error.strerror}.") from error
    say("""Next: toolcrib list, then toolcrib call count_characters '{"text": "你好, world"}'""")
