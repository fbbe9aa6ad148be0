"""Backing up the store, and restoring it."""

from pathlib import Path
from typing import Annotated

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.context import (
    ConfigOption,
    JsonOption,
    KeyOption,
    StoreOption,
    bare_store,
    operator_id,
    store_location,
)
from toolcrib.cli.printing import print_json, say

app = typer.Typer(name="store", help="Back up the store, or restore it.", no_args_is_help=True)

# No --app here: importing a registry would let it run the calls that a restore has brought back.

_WENT_BACK = (
    "The record: later calls and decisions are not in it, so later checkpoints no longer hold.",
    "API keys, accounts, second factors and connections to upstreams: later ones are gone.",
    "Tools: later versions and reviews are undone.",
    "Paused agent runs, and what selection has learnt.",
)
_NOT_CARRIED = (
    "Quotas: what was spent since can be spent again.",
    "Idempotency keys: a repeat of a later call runs again.",
    "Labels: conversations have forgotten what they saw since.",
    "Revocations: keys, accounts, passwords and tools that were withdrawn since work again.",
)


@app.command()
def backup(file: Path, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Copy a SQLite store to a new file. It may be in use."""
    from toolcrib.api.host import back_up

    back_up(store_location(store, config)[0], file)
    say(f"Wrote {file}. It holds arguments, results and credentials: keep it private.")


@app.command()
def restore(
    file: Path,
    as_json: JsonOption = False,
    store: StoreOption = None,
    key_env: KeyOption = None,
    config: ConfigOption = None,
) -> None:
    """Replace toolcrib's tables in a SQLite store with a backup's. Unfinished calls become unknown."""
    from toolcrib.api import host

    location, key = bare_store(store, config, key_env)
    unknown, replaced = host.restore(location, file, operator_id(), key)
    _report(unknown, as_json, is_carried=bool(replaced), saved=replaced)
    if not as_json:
        say("Restart any process that has the store open: it remembers later versions and lessons.")


@app.command()
def restored(
    replaced: Annotated[
        str | None,
        typer.Option(
            metavar="PATH_OR_URL", help="The store that it replaces, to keep what that spent and revoked."
        ),
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    key_env: KeyOption = None,
    config: ConfigOption = None,
) -> None:
    """Make unfinished calls unknown, after a restore by other means. Run it before serving again."""
    from toolcrib.api.host import mark_restored, take_over

    location, key = bare_store(store, config, key_env)
    if replaced == location:
        raise ToolcribError("--replaced names the restored store itself. Name the one that it replaces.")
    unknown = mark_restored(location, operator_id(), key)
    if replaced:
        take_over(location, replaced, operator_id(), key)
    _report(unknown, as_json, is_carried=bool(replaced))


def _report(unknown: list[str], as_json: bool, *, is_carried: bool, saved: Path | None = None) -> None:
    went_back = _WENT_BACK if is_carried else _WENT_BACK + _NOT_CARRIED
    if as_json:
        return print_json({"unknown": unknown, "replaced": saved and str(saved), "went_back": went_back})
    say(f"Unfinished calls that are now unknown, since they may have run: {len(unknown)}.")
    if unknown:
        say("List them with `toolcrib audit --status unsettled`, and end each with `toolcrib calls settle`.")
    if saved:
        say(f"The replaced store, with its later records, is saved as {saved}.")
    if is_carried:
        say("Revocations, spending, labels and idempotency keys were carried over from the replaced store.")
    say("These went back to the time of the backup:")
    for line in went_back:
        say(f"  {line}")
    return None
