"""Putting a coding agent under the policy. `toolcrib hook AGENT` itself is in `hooks/main.py`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.cli.context import ConfigOption
from toolcrib.cli.init import KEY_FILE, TEMPLATES, ignore_own_files, new_keys, write_new
from toolcrib.cli.printing import say
from toolcrib.hooks.agents import AGENTS

app = typer.Typer(
    name="hook",
    no_args_is_help=True,
    help="Guard a coding agent's own tools. The agent runs `toolcrib hook AGENT` with each event.",
)

_NEW_CONFIG = f'store = "toolcrib.db"\nkeys = "{KEY_FILE}"\n'


@app.command()
def install(
    agent: Annotated[str, typer.Argument(help=f"One of: {', '.join(AGENTS)}.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the hooks out again.")] = False,
    url: Annotated[str | None, typer.Option(help="A team's server, instead of a config.")] = None,
    key_file: Annotated[Path | None, typer.Option(help="A file that holds an API key for it.")] = None,
    gateway: Annotated[
        str | None, typer.Option(help="The agent's name for toolcrib's MCP server.  [default: toolcrib]")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Add the hooks to the agent's settings in this folder, and a starter policy to the config."""
    from toolcrib.base.text import read_text
    from toolcrib.hooks import opening
    from toolcrib.hooks.settings import TIMEOUT_SECONDS, mark_of, switched_off_in, with_hooks

    if agent not in AGENTS:
        raise ToolcribError(f"There are no hooks for {agent!r}. Choose from: {', '.join(AGENTS)}.")
    if sys.platform == "win32":
        raise ToolcribError("The hooks need a POSIX shell and POSIX paths. On Windows, use WSL.")
    if bool(url) != bool(key_file):
        raise ToolcribError("--url and --key-file go together.")
    file, config = Path(AGENTS[agent].settings), (config or Path("toolcrib.toml")).expanduser().absolute()
    where = (
        ["--url", url, "--key-file", key_file.expanduser().absolute()] if key_file else ["--config", config]
    )
    # -P keeps the project's modules out, or the agent could write one that stands in for ours.
    words = [sys.executable, "-P", "-m", "toolcrib", "hook", agent, *where, "--project", Path.cwd()]
    words += ["--timeout", TIMEOUT_SECONDS, *(["--gateway", gateway] if gateway else [])]
    before = read_text(file) if file.exists() else ""
    try:
        after = with_hooks(before, AGENTS[agent], None if remove else shlex.join(map(str, words)))
    except ToolcribError as error:
        raise ToolcribError(f"Nothing was written, because of {file}: {error}") from None
    if remove:
        if is_there := mark_of(AGENTS[agent]) in before:
            _write(file, after)
        return say(
            f"The hooks are out of {file}. The config and the record stay."
            if is_there
            else f"{file} has no hooks of toolcrib's."
        )
    if switch := switched_off_in(AGENTS[agent], Path.cwd()):
        raise ToolcribError(f"Nothing was written, because {switch} switches all hooks off. Take that out.")
    with needs_extra("policy"):
        import tree_sitter_bash  # noqa: F401 - without it, every command would be denied
    if url and key_file:
        _check_server(url, key_file.expanduser())
    else:
        _add_policy(config)
        opening.local(config)[0].close()  # What would deny every call is an error now.
    _write(file, after)
    say(f"Added the hooks to {file}. {AGENTS[agent].next_step}")
    return say("They guard against a mistaken or misled agent, and are no sandbox.")


@app.command()
def policy() -> None:
    """Print the starter policy, as for a team's server."""
    print(_starter(), end="")


def _starter() -> str:
    return (TEMPLATES / "agent.toml.in").read_text(encoding="utf-8")


def _add_policy(config: Path) -> None:
    from toolcrib.base.text import read_text
    from toolcrib.base.toml import parse_toml
    from toolcrib.sources.config import read_config

    if not config.exists():
        if config.with_name("toolcrib.db").exists() and not config.with_name(KEY_FILE).exists():
            raise ToolcribError(f"There is a store beside {config}, and no config. Name it with --config.")
        keys = {} if (file := config.with_name(KEY_FILE)).exists() else {file: new_keys()}
        write_new(config.parent, {config: f"{_NEW_CONFIG}\n{_starter()}".encode(), **keys})
    elif "agent__" in str(read_config(config).table("policy")):
        return say(f"{config} has rules for the agent already.")
    else:
        text = f"{read_text(config).rstrip()}\n\n{_starter()}"
        try:
            parse_toml(text)
        except ValueError:
            raise ToolcribError(
                f"The starter policy cannot be added to {config}, whose entries are in lists. "
                "Add what `toolcrib hook policy` prints yourself, and install again."
            ) from None
        _write(config, text)
        ignore_own_files(config.parent)
    return say(f"The starter policy is in {config}. Read it, and change it to suit.")


def _check_server(url: str, key_file: Path) -> None:
    from toolcrib.base.text import read_text
    from toolcrib.client.connect import connect

    with connect(url, api_key=read_text(key_file)) as server:
        if server.stale:
            raise ToolcribError(f"Nothing was written, because {url} cannot be reached.")
    say("The server's policy decides. If it has no rules for agents, add what `toolcrib hook policy` prints.")


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ToolcribError(f"Cannot write {file}: {error.strerror}.") from error
