"""Backing up the store, and restoring it."""

from pathlib import Path

import typer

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
    "The record: later calls and decisions are gone, so later checkpoints no longer hold.",
    "Quotas: what was spent since can be spent again.",
    "Idempotency keys: a repeat of a later call runs again.",
    "Labels and earlier calls: conversations have forgotten what they saw since.",
    "API keys, accounts, passwords and second factors: later ones are gone, and revocations are undone.",
    "Connections to upstreams: later ones are gone, and people may have to connect again.",
    "Tools: later versions, pins, reviews and disabling are undone.",
    "Paused agent runs, and what selection has learnt.",
)


@app.command()
def backup(file: Path, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Copy a SQLite store to a new file. It may be in use."""
    from toolcrib.store.backups import back_up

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
    from toolcrib.store import backups

    location, key = bare_store(store, config, key_env)
    unknown, revived = backups.restore(location, file, operator_id(), key)
    _report(unknown, revived, as_json)
    if not as_json:
        say("Restart any process that has the store open: it remembers later versions and lessons.")


@app.command()
def restored(
    as_json: JsonOption = False,
    store: StoreOption = None,
    key_env: KeyOption = None,
    config: ConfigOption = None,
) -> None:
    """Make unfinished calls unknown, after a restore by other means. Run it before serving again."""
    from toolcrib.store.backups import mark_restored

    location, key = bare_store(store, config, key_env)
    _report(mark_restored(location, operator_id(), key), [], as_json)


def _report(unknown: list[str], revived: list[tuple[str, str]], as_json: bool) -> None:
    if as_json:
        again = [{"kind": kind, "name": name} for kind, name in revived]
        return print_json({"unknown": unknown, "revived": again, "went_back": _WENT_BACK})
    say(f"Unfinished calls that are now unknown, since they may have run: {len(unknown)}.")
    if unknown:
        say("List them with `toolcrib audit --status unknown`, and end each with `toolcrib calls settle`.")
    say("These went back to the time of the backup too:")
    for line in _WENT_BACK:
        say(f"  {line}")
    for kind, name in revived:
        say(f"Warning: the {kind} {name} had been revoked or disabled, and works again.")
    return None
