"""Talking to a model that has the tools."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import ApprovalError, ToolcribError
from toolcrib.base.text import visible
from toolcrib.cli.context import AppOption, ConfigOption, ConversationOption, SceneOption, opened
from toolcrib.cli.printing import say

if TYPE_CHECKING:
    from toolcrib import Agent, Event, Principal, Run, ToolRegistry

app = typer.Typer()

_LINE_CHARS = 200


@app.command()
def chat(
    model: Annotated[
        str,
        typer.Option(envvar="TOOLCRIB_MODEL", metavar="PROVIDER:NAME", help="Such as openai:gpt-4o-mini."),
    ],
    scene: SceneOption = None,
    system: Annotated[str | None, typer.Option(help="The system prompt.")] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="First go on with this paused run.")
    ] = None,
    conversation: ConversationOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Chat with a model that can call the tools, one line a message. Ctrl-D ends it."""
    from toolcrib import Agent
    from toolcrib.base.questions import nobody_to_ask

    with opened(config, app, long_lived=True) as at, at.conversation(conversation), nobody_to_ask():
        agent = Agent(model, at.registry, scene=scene, system=system)
        converse(agent, at.registry, user=at.local, operator=at.operator, resume=resume)


def converse(
    agent: Agent, registry: ToolRegistry, *, user: Principal, operator: Principal, resume: str | None = None
) -> None:
    """Chat on the standard streams until input ends. `operator` is who decides approvals at the terminal."""
    run: Run | None = None
    text = "" if resume else _read()
    while text is not None:
        try:
            if text:
                run = _show(agent.stream(text, history=run.messages if run else None, principal=user))
            elif resume:
                run = _show(
                    agent.stream_resume(resume, history=run.messages if run else None, principal=user)
                )
            while run and run.status == "paused" and _decide(run, registry, operator):
                resume = run.id
                run = _show(agent.stream_resume(run.id, principal=user))
            if run and (run.status == "paused" or run.id == resume):  # An earlier one may still wait.
                resume = run.id if run.status == "paused" else None
            if resume:
                say(
                    f"Run {resume} waits. Decide with `toolcrib approvals`, then send an empty line.",
                    err=True,
                )
        except (ToolcribError, KeyboardInterrupt) as error:
            if not sys.stdin.isatty():
                raise
            run = getattr(error, "run", run)
            say(f"\nError: {error}" if isinstance(error, ToolcribError) else "\nStopped.", err=True)
        text = _read()


def _read() -> str | None:
    try:
        text = input("> " if sys.stdin.isatty() else "").strip()
    except (EOFError, KeyboardInterrupt):
        return None
    return None if text in ("exit", "quit", "退出") else text


def _show(events: Generator[Event, None, None]) -> Run:
    """The model's words go to standard output, and all else to standard error."""
    mid_line, event = False, None
    try:
        for event in events:
            if event.type == "text":
                print(visible(event.text), end="", flush=True)
                # Wording: only where the line ends.
                mid_line = not event.text.endswith("\n")
                continue
            if mid_line:
                print(flush=True)
                mid_line = False
            if event.type == "call":
                _note(f"-> {event.name} {event.arguments}")
            elif event.result:
                _note(f"<- {event.name} {event.result.status}: {event.text}")
            elif event.run.reason:
                _note(event.run.reason)
    except KeyboardInterrupt as interrupt:
        if event is not None:  # It may have come while printing, where the run could not add itself.
            interrupt.run = event.run  # type: ignore[attr-defined]
        raise
    finally:
        events.close()
    assert event is not None
    return event.run


def _note(text: str) -> None:
    line = " ".join(text.split())
    say(f"  {line[:_LINE_CHARS]}{'…' if len(line) > _LINE_CHARS else ''}", err=True)


def _decide(run: Run, registry: ToolRegistry, operator: Principal) -> bool:
    """Ask about each call that waits. Whether any of them no longer does."""
    from toolcrib import terminal_approver
    from toolcrib.base import reasons

    if asking := [call for call in run.pending if call.question]:  # Another process runs their handlers.
        answered = [registry.answer(call.id, None) for call in asking]
        return not all(reasons.WAITS_SUSPENDED.matches(each.reason) for each in answered)
    approvals = registry.approvals
    for call in run.pending:
        approval = approvals.get(call.id)
        asked = approval.status != "pending" or any(each.by == operator.id for each in approval.decisions)
        if not asked and (answer := terminal_approver(approval)) is not None:
            try:
                (approvals.approve if answer else approvals.reject)(call.id, by=operator)
            except ApprovalError as error:
                say(str(error), err=True)
    return any(approvals.get(call.id).status != "pending" for call in run.pending)
