"""Making a call, and following one by its id."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Literal

import typer

from toolcrib.cli.context import AppOption, ConfigOption, ConversationOption, JsonOption, opened
from toolcrib.cli.printing import print_result, say

app = typer.Typer()
calls = typer.Typer(no_args_is_help=True, help="Read, resume, cancel or settle a call by its id.")
app.add_typer(calls, name="calls")


@app.command()
def call(
    name: str,
    arguments: Annotated[
        str, typer.Argument(help="A JSON object, or - to read it from standard input.")
    ] = "{}",
    idempotency_key: Annotated[
        str | None, typer.Option(help="Repeating a key returns the recorded result.")
    ] = None,
    conversation: ConversationOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Call a tool through the pipeline. At a terminal, a risky call asks you first."""
    from toolcrib.approvals.terminal import terminal_approver
    from toolcrib.base.drivers import run_sync
    from toolcrib.base.questions import nobody_to_ask
    from toolcrib.base.text import file_text

    text = file_text(sys.stdin.buffer.read(), "standard input") if arguments == "-" else arguments
    with (
        opened(config, app) as at,
        at.conversation(conversation),
        redirect_stdout(sys.stderr),
        nobody_to_ask(),
    ):
        runtime = at.runtime
        if runtime.approver is None and sys.stdin and sys.stdin.isatty():
            runtime.approver = terminal_approver
        result = at.registry.execute(name, text, principal=at.local, idempotency_key=idempotency_key)
        if result.status == "running":  # There may be no other process to take it from the queue.
            result = run_sync(
                runtime.calls.run_if_ready(result.id, at.local, runtime.threads.blocking, as_worker=True)
            )
    if result.status == "pending" and not as_json:
        say(f"To go on: toolcrib approvals approve {result.id}, then repeat this command.", err=True)
    print_result(result, as_json)


@calls.command()
def result(
    id: str,
    conversation: ConversationOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Print a call's status or outcome."""
    with opened(config, app, sources=False) as at, at.conversation(conversation):
        print_result(at.registry.result(id, principal=at.owner(id)), as_json)


@calls.command()
def resume(
    id: str,
    conversation: ConversationOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Run an approved or queued call, unless it has run."""
    from toolcrib.base.drivers import run_sync
    from toolcrib.base.questions import nobody_to_ask

    with (
        opened(config, app) as at,
        at.conversation(conversation),
        redirect_stdout(sys.stderr),
        nobody_to_ask(),
    ):
        runtime = at.runtime
        result = run_sync(
            runtime.calls.run_if_ready(id, at.owner(id), runtime.threads.blocking, as_worker=True)
        )
    print_result(result, as_json)


@calls.command()
def cancel(id: str, as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """Withdraw a call that waits, or ask a running one to stop."""
    with opened(config, app, sources=False) as at:
        result = at.runtime.calls.cancel(id, at.owner(id), by=at.operator)
    if result.status == "ok":  # Its text alone would read like a success of this command.
        say("Too late to cancel: the call has run.", err=True)
    print_result(result, as_json, fine=("cancelled", "unknown"))


@calls.command()
def settle(
    id: str,
    status: Annotated[Literal["ok", "error"], typer.Argument(help="ok: it took effect. error: it did not.")],
    note: Annotated[str, typer.Option(help="How you found out.")] = "",
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Record what became of an unknown call. `toolcrib audit --status unsettled` lists them."""
    with opened(config, app, sources=False) as at:
        print_result(at.registry.settle(id, status, by=at.operator, note=note), as_json, fine=(status,))
