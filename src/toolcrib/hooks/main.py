"""`toolcrib hook AGENT`: one event in, one answer out. Whatever goes wrong before a call, it is denied.

It is started for every call, so it loads nothing that the event does not need, Typer included.
"""

import argparse
import faulthandler
import gc
import json
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from toolcrib.base.errors import ToolcribError, log
from toolcrib.hooks.agents import AFTER, BEFORE, PROMPT, Agent, Event

GATEWAY = "toolcrib"
"""The name that `toolcrib mcp snippet` gives it."""


def run(agent: Agent, words: Sequence[str]) -> NoReturn:
    gc.disable()
    log.disabled = True  # An agent may take standard error for the answer.
    options = _parser(agent).parse_args(words)
    reply = _Reply(agent)
    # The agent runs the call if we are too late. The last resort needs neither Python's lock nor a thread.
    spare = min(options.timeout / 10, 5)
    late = f"toolcrib did not finish within {options.timeout - 2 * spare:g} seconds."
    timer = threading.Timer(options.timeout - 2 * spare, reply.fail, [late])
    timer.daemon = True
    timer.start()
    faulthandler.dump_traceback_later(options.timeout - spare, exit=True)
    try:
        event = json.loads(sys.stdin.buffer.read())
        reply.is_before = (kind := event["hook_event_name"]).lower() in map(str.lower, BEFORE)
        if (reply.is_before or kind in (*AFTER, *PROMPT)) and not _is_gateways(event, options.gateway):
            reply.end(_answer(agent, event, options, time.monotonic() + options.timeout - 4 * spare))
    except BaseException as error:  # noqa: BLE001 - the user's own middleware may raise anything
        cause = str(error) if isinstance(error, ToolcribError) else f"{type(error).__name__}: {error}"
        reply.fail(cause)
    reply.end(None)


def _parser(agent: Agent) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"toolcrib hook {agent.name}", description="Judge or record the event on standard input."
    )
    add = parser.add_argument
    add("--config", type=Path, default=os.environ.get("TOOLCRIB_CONFIG") or "toolcrib.toml")
    add("--url", help="A team's server, instead of a config.")
    add("--key-file", type=Path, help="A file that holds an API key for it.")
    add("--project", type=Path, help="The project's folder. By default, the config's.")
    add("--gateway", default=GATEWAY, help="The agent's name for toolcrib's MCP server.")
    add("--timeout", type=float, default=60, help="The seconds that the agent gives this hook.")
    return parser


def _answer(
    agent: Agent, event: Event, options: argparse.Namespace, deadline: float
) -> tuple[str, str] | None:
    from toolcrib.hooks import opening, protection
    from toolcrib.hooks.guard import Guard, RefusedError

    if options.url and not options.key_file:
        raise ToolcribError("--url needs --key-file.")
    project = Path(options.project or ("" if options.url else options.config.expanduser().parent)).resolve()
    protection.protect_settings(agent, project)
    backend, caller = (
        opening.remote(options.url, options.key_file) if options.url else opening.local(options.config)
    )
    try:
        guard = Guard(backend, caller, agent, event, project)
        if event["hook_event_name"] in AFTER:
            guard.after()
        elif event["hook_event_name"] in PROMPT:
            guard.prompt()
        elif question := guard.before(deadline):
            return "ask", question
        return None
    except RefusedError as refusal:
        return "deny", str(refusal)
    finally:
        backend.close()


def _is_gateways(event: Event, gateway: str) -> bool:
    """The gateway judges and records its own calls."""
    match event:
        case {"mcp_server": {"name": server}} | {"mcp_context": {"server_name": server}}:
            return bool(server == gateway)
    return str(event.get("tool_name")).startswith(f"mcp__{gateway}__")


class _Reply:
    """Given once, by whichever thread is first, and then the process ends."""

    def __init__(self, agent: Agent) -> None:
        self.is_before = True
        """Until the event says otherwise."""
        self._agent, self._once = agent, threading.Lock()
        self._output = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A print in the user's module would spoil the answer.

    def fail(self, cause: str) -> NoReturn:
        if self.is_before:
            self.end(("deny", f"toolcrib could not check this call, so it must not run. {cause}"))
        with suppress(OSError):
            print(f"toolcrib could not record this event. {cause}", file=sys.stderr, flush=True)
        self.end(None, 1)

    def end(self, answer: tuple[str, str] | None, status: int = 0) -> NoReturn:
        self._once.acquire()
        if answer:
            json.dump(self._agent.answer(answer[0], answer[1][:8000]), self._output)
            self._output.flush()
        os._exit(status)
