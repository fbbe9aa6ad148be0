"""Deciding on calls that wait."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from toolcrib.base import reasons
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, TenantOption, opened
from toolcrib.cli.printing import compact, local_time, print_json, print_table, say

app = typer.Typer(
    name="approvals", no_args_is_help=True, help="List and decide the calls that wait for a person."
)

Reason = Annotated[str, typer.Option(help="Goes on record; a rejection's also reaches the model.")]


@app.command("list")
def list_pending(
    tenant: TenantOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """List the calls that wait for a decision."""
    from toolcrib.approvals.terminal import describe_verdicts, describe_why

    with opened(config, app, sources=False) as at:
        viewer = replace(at.operator, tenant=at.tenant(tenant))
        pending = [call.approval for call in at.host.reach(viewer).pending(1000)]
    if as_json:
        print_json(pending)
        return
    rows = (
        (
            a.id,
            a.tool,
            a.risk,
            a.principal.id,
            a.tenant,
            a.conversation,
            describe_verdicts(a.policy) or None,
            a.expires_at and local_time(a.expires_at),
            compact(a.arguments),
        )
        for a in pending
    )
    headers = ("id", "tool", "risk", "caller", "tenant", "conversation", "policy", "expires", "arguments")
    print_table(headers, rows, empty="Nothing waits.")
    for each in pending:
        if each.why:
            say("\n  ".join([f"\n{each.id}", *describe_why(each.why)]))


@app.command()
def show(id: str, as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """Show exactly what a call would run, and the decisions so far."""
    from toolcrib.approvals.terminal import describe

    with opened(config, app, sources=False) as at:
        approval = at.host.reach(at.operator).held_call(id).approval
    if as_json:
        return print_json(approval)
    say(describe(approval))
    for each in approval.decisions:
        verb = "approved" if each.approved else "rejected"
        say(f"{local_time(each.at)}  {verb} by {each.by}  {each.reason}")
    until = f" until {local_time(approval.expires_at)}" if approval.expires_at else ""
    return say(f"It is {approval.status}{until}.")


@app.command()
def approve(
    id: str,
    reason: Reason = "",
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="New values for editable arguments, as an object.")
    ] = None,
    revision: Annotated[
        int | None, typer.Option(help="The revision that `show` gave. Needed once the call is edited.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Approve a call. Its caller, or a server, then runs it."""
    try:
        changes = None if arguments is None else dict(**json.loads(arguments))
    except (TypeError, ValueError):
        raise typer.BadParameter('--arguments takes a JSON object, such as {"amount": 50}.') from None
    with opened(config, app, sources=bool(changes)) as at:  # Only the tool itself can validate an edit.
        approval = at.registry.approvals.approve(
            id, by=at.operator, reason=reason, arguments=changes, revision=revision
        )
        runs_elsewhere = reasons.AUTHORIZE_AGAIN.matches(at.registry.result(id).reason)
    if as_json:
        print_json(approval)
    elif approval.status == "pending":
        say(f"Approved. It waits for more people: it needs {approval.approvers}.")
    elif runs_elsewhere:
        say("Approved. Its caller may now run it.")
    else:
        say(f"Approved. It runs when its caller asks again, or with: toolcrib calls resume {id}")


@app.command()
def reject(
    id: str,
    reason: Reason = "",
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Reject a call, so that it never runs."""
    with opened(config, app, sources=False) as at:
        approval = at.registry.approvals.reject(id, by=at.operator, reason=reason)
    if as_json:
        print_json(approval)
    else:
        say("Rejected.")
