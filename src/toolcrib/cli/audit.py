"""Reading, exporting, checking, erasing and pruning the audit log."""

import io
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import typer

from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.cli.context import (
    AppOption,
    ConfigOption,
    JsonOption,
    KeyOption,
    Opened,
    StoreOption,
    TenantOption,
    bare_store,
    opened,
    operator_id,
    variable,
)
from toolcrib.cli.printing import compact, local_time, print_json, print_table, say
from toolcrib.cli.times import TIME_HELP, read_time

app = typer.Typer(name="audit")

ToolOption = Annotated[str | None, typer.Option(help="Only calls to this tool.")]
PrincipalOption = Annotated[str | None, typer.Option(help="Only this caller's calls.")]
StatusOption = Annotated[
    str | None,
    typer.Option(help="Only calls whose callers got this status. `unsettled` finds those still unknown."),
]
InConversationOption = Annotated[str | None, typer.Option(help="Only calls in a conversation with this id.")]
TimeOption = Annotated[str | None, typer.Option(help=TIME_HELP)]


@app.callback(invoke_without_command=True)
def audit(
    context: typer.Context,
    tool: ToolOption = None,
    principal: PrincipalOption = None,
    status: StatusOption = None,
    conversation: InConversationOption = None,
    tenant: TenantOption = None,
    since: TimeOption = None,
    until: TimeOption = None,
    limit: Annotated[int, typer.Option(min=1, help="How many records.")] = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """List calls, newest first; or show, export, follow, verify, erase or prune them."""
    if context.invoked_subcommand:
        if any((tool, principal, status, conversation, tenant, since, until, as_json)):
            raise typer.BadParameter(f"put options after `{context.invoked_subcommand}`, not before it.")
        context.default_map = {context.invoked_subcommand: {"config": config, "app": app}}
        return None
    from toolcrib.approvals.terminal import describe_verdicts

    with opened(config, app, sources=False) as at:
        records = at.registry.audit.query(
            tool=tool,
            principal=principal,
            status=status,
            conversation=conversation,
            tenant=at.tenant(tenant),
            since=read_time(since) if since else None,
            until=read_time(until) if until else None,
            limit=limit,
        )
    if as_json:
        return print_json(records)
    rows = (
        (
            r.id,
            local_time(r.created_at),
            r.tool,
            r.principal,
            r.tenant,
            r.conversation,
            f"{r.told.status}, then {r.status}" if r.told else r.status,
            f"lookup for {r.lookup_for}" if r.lookup_for else describe_verdicts(r.policy) or None,
            compact(r.arguments),
        )
        for r in records
    )
    headers = ("id", "time", "tool", "caller", "tenant", "conversation", "status", "policy", "arguments")
    return print_table(headers, rows, empty="No calls.")


@app.command()
def show(id: str, as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """Show one call with its timeline and any traceback."""
    from toolcrib.approvals.access import reaches
    from toolcrib.base import reasons
    from toolcrib.base.shapes import to_data

    with opened(config, app, sources=False) as at:
        record = at.registry.audit.get(id)
        if not reaches(at.operator, record.tenant):
            raise NotFoundError(reasons.NO_SUCH_CALL(id=id))
        data, events = to_data(record), at.registry.audit.events(call_id=id)
    if as_json:
        return print_json(data | {"events": events})
    for key, value in data.items():
        if value not in ("", (), [], None) and (key, value) != ("erased", False):
            say(f"{key}: {compact(value)}")
    rows = ((local_time(event.at), event.kind, event.actor, event.detail) for event in events)
    return print_table(("time", "event", "by", "detail"), rows, empty="")


@app.command()
def export(
    format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option(help="By default, as the file's name ends.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file, instead of standard output.")
    ] = None,
    tool: ToolOption = None,
    principal: PrincipalOption = None,
    status: StatusOption = None,
    conversation: InConversationOption = None,
    tenant: TenantOption = None,
    since: TimeOption = None,
    until: TimeOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Write matching calls with their decisions, as JSON Lines or as CSV that is safe in a spreadsheet."""
    from toolcrib.base.own_files import is_own

    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    start, end = (read_time(each) if each else None for each in (since, until))
    with _existing(config, app) as at:
        tenant = at.tenant(tenant)
        if output and _is_part_of(at.host.store_name, output):
            raise ToolcribError(f"{output} belongs to the store itself. Name another file.")
        if output and is_own(str(output.resolve())):
            raise ToolcribError(f"{output} is one of the registry's own files. Name another.")
        at.registry.audit.query(status=status, limit=0)  # Refuse a wrong filter before a file is overwritten.
        try:
            with _private(output) if output else sys.stdout.buffer as raw:
                file = io.TextIOWrapper(raw, "utf-8", "backslashreplace", newline="", write_through=True)
                at.registry.audit.export(
                    file,
                    format,
                    tool=tool,
                    principal=principal,
                    status=status,
                    conversation=conversation,
                    tenant=tenant,
                    since=start,
                    until=end,
                )
        except BrokenPipeError:
            raise
        except OSError as error:
            raise ToolcribError(f"Cannot write {output or 'the export'}: {error.strerror}.") from error


@app.command()
def follow(
    after: Annotated[
        str | None,
        typer.Option(metavar="CURSOR", help="Start after this cursor, whatever the file has."),
    ] = None,
    cursor_file: Annotated[
        Path | None, typer.Option(help="Keep the cursor in this file, and go on from the one that it has.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Stop at the end of the log, and wait for no more.")
    ] = False,
    tenant: TenantOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Print every record and event as it is written, as JSON Lines."""
    from toolcrib.cli.feed import print_changes

    with _existing(config, app) as at:
        print_changes(at.registry, after, cursor_file, at.tenant(tenant), once=once)


@app.command()
def erase(
    principal: Annotated[str, typer.Argument(help="The caller's id, as the log has it.")],
    tenant: TenantOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Remove one person's arguments, results, messages, runs and connections. It cannot be undone."""
    from toolcrib.api.host import described
    from toolcrib.cli.suspensions import warn_if_never_called

    with _existing(config, app) as at:
        count = at.registry.audit.erase(principal, tenant=(tenant := at.tenant(tenant)), by=at.operator)
        if as_json:
            print_json({"erased": count})
        else:
            say(f"Erased {described(tenant, principal)}. Calls changed: {count}. Backups still have them.")
        warn_if_never_called(at, principal, tenant)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(help=TIME_HELP)],
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Delete old calls. Those that wait, run or are unknown stay."""
    with opened(config, app, sources=False) as at:
        at.require_no_tenant()
        count = at.registry.audit.prune(read_time(older_than), by=at.operator)
    if as_json:
        print_json({"deleted": count})
    else:
        say(f"Deleted {count} calls.")


@app.command()
def verify(
    checkpoint: Annotated[
        str | None, typer.Option(help="An earlier checkpoint, to find a log that was cut short or rebuilt.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Check the log against its seals. Exits with 1, naming what was changed."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with _existing(config, app) as at, bar:
        at.require_no_tenant()
        task = bar.add_task("Verifying", total=None)
        found, events = at.host.verify(
            checkpoint, lambda done, total: bar.update(task, completed=done, total=total)
        )
        rows, has_key = int(bar.tasks[0].completed), at.host.has_audit_key
    if as_json:
        data = {"problems": list(map(str, found)), "rows": rows, "has_key": has_key}
        print_json(data | {"events": events})
    else:
        for problem in found:
            say(str(problem))
        verdict = f"Problems: {len(found)}." if found else f"The log is {'intact' if rows else 'empty'}."
        say(f"Rows checked: {rows}. {verdict}")
        for event in events:
            by = f" by {event.actor}" if event.actor else ""
            say(f"{local_time(event.at)}: {event.kind}{by}. {event.detail}".strip())
        if not found and not has_key:
            say("It has no audit_key, so whoever can write to the store could also have sealed a change.")
    if found:
        raise typer.Exit(1)


@app.command()
def checkpoint(config: ConfigOption = None, app: AppOption = None) -> None:
    """Print one line that stands for the log so far. Keep it away from the store."""
    with _existing(config, app) as at:
        at.require_no_tenant()
        say(at.registry.audit.checkpoint())


@app.command("set-key")
def set_key(
    old_key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A variable that holds the present key, if there is one."),
    ] = None,
    store: StoreOption = None,
    key_env: KeyOption = None,
    config: ConfigOption = None,
) -> None:
    """Seal the log with the config's audit_key, for the first time or in place of another."""
    from toolcrib.api.host import change_key, key_bytes

    location, key = bare_store(store, config, key_env)
    if not key:
        raise ToolcribError('Name the new key: keys = "FILE" at the top of the config, or --key-env NAME.')
    change_key(location, key_bytes(variable(old_key_env) if old_key_env else None), key, operator_id())
    say("The log is sealed with the new key. Restart every process that uses the store, with that key.")


def _existing(config: Path | None, app: str | None) -> AbstractContextManager[Opened]:
    """Opening would make a new store in place of one that is gone, and its empty log would pass."""
    from toolcrib.sources.config import read_config

    if not app:
        store = read_config(config or "toolcrib.toml").store()
        is_path = store not in ("", ":memory:") and "://" not in store
        if is_path and not (Path(store).is_file() and Path(store).stat().st_size):
            raise ToolcribError(f"There is no store at {store}.")
    return opened(config, app, sources=False)


def _private(path: Path) -> BinaryIO:
    """Opened to be written anew, for its owner alone: records hold arguments and results."""
    path.touch(0o600)
    if path.is_file():
        path.chmod(0o600)
    return path.open("wb")


def _is_part_of(store: str, file: Path) -> bool:
    """Whether it is a SQLite store's own file, or one that SQLite keeps beside it."""
    parts = (Path(f"{Path(store).resolve()}{end}") for end in ("", "-wal", "-shm"))
    return file.exists() and any(part.exists() and file.samefile(part) for part in parts)
