"""`Agent`: the public face of the loop."""

import secrets
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing
from typing import Any

from toolcrib.agent.apis.scripted import ScriptedModel
from toolcrib.agent.conversations import scope_to_start
from toolcrib.agent.loop import Events, Loop, Setup
from toolcrib.agent.model import api_for
from toolcrib.agent.output import OutputType
from toolcrib.agent.run import Event, Run
from toolcrib.agent.state import State
from toolcrib.api.conversation import Conversation, scope_of
from toolcrib.api.registry import ToolRegistry, backend_of
from toolcrib.api.relays.origins import is_in_frameworks_tool
from toolcrib.base.calls import Principal, identity
from toolcrib.base.checks import caller_of, expect
from toolcrib.base.drivers import async_twin, run_sync
from toolcrib.base.errors import ToolcribError
from toolcrib.base.in_call import IN_CALL
from toolcrib.base.scope import Scope, is_in_handler
from toolcrib.store.runs import unfinished_runs

ToolChoice = str | Mapping[str, Any] | None

_PROMPT_SETTINGS = frozenset({"system", "instructions", "system_instruction"})


class Agent:
    """A model that calls a registry's tools until it can answer. It holds no conversation: share it freely.

    - `model` is `"PROVIDER:NAME"`, such as `"openai:gpt-4o-mini"`, or a `ScriptedModel`. The providers are
      `openai`, `openai-responses`, `anthropic`, `gemini`, `deepseek`, `qwen` and `ollama`.
    - `scene` limits the tools that the model is offered, and `strict` makes each strict where it can be.
    - `max_iterations` (model turns) and `token_budget` each end a run with the status `limit`.
    - `client` is that SDK's own, if the usual variables will not do. `settings` go with each request.
    - `keep_seconds` is how long a paused run can be resumed.
    - `output_type` is any type that Pydantic validates. The answer is then also given as `Run.value`.

    Raises `ToolcribError` for an argument that cannot work.
    """

    def __init__(
        self,
        model: str | ScriptedModel,
        registry: ToolRegistry,
        *,
        scene: str | None = None,
        system: str | None = None,
        max_iterations: int = 10,
        client: Any = None,
        settings: Mapping[str, Any] | None = None,
        strict: bool = False,
        token_budget: int | None = None,
        keep_seconds: float = 7 * 86400,
        output_type: Any = None,
    ) -> None:
        expect(isinstance(registry, ToolRegistry), "registry", "a ToolRegistry", registry)
        expect(isinstance(system, str | None), "system", "text", system)
        expect(isinstance(settings, Mapping | None), "settings", "a mapping", settings)
        for name, value in ("max_iterations", max_iterations), ("token_budget", token_budget):
            unset = name == "token_budget" and value is None
            expect(unset or (type(value) is int and value > 0), name, "a whole number above 0", value)
        is_span = isinstance(keep_seconds, int | float) and keep_seconds > 0
        expect(is_span, "keep_seconds", "a number above 0", keep_seconds)
        if output_type is not None and not _PROMPT_SETTINGS.isdisjoint(settings or ()):
            raise ToolcribError(
                "output_type adds to the system prompt: give that as system=, not in settings."
            )
        self._setup = Setup(
            api=api_for(model, settings or {}),
            backend=backend_of(registry),
            scene=scene,
            system=system,
            client=client,
            strict=strict,
            max_iterations=max_iterations,
            token_budget=token_budget,
            keep_seconds=keep_seconds,
            output=None if output_type is None else OutputType(output_type),
        )

    def run(
        self,
        text: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
        tool_choice: ToolChoice = None,
    ) -> Run:
        """Answer `text`, after the `messages` of an earlier run if they are given as `history`.

        Without a `conversation`, the run joins the one that those messages carry, or starts a new one.
        `tool_choice` is `"auto"`, `"none"`, `"required"` or a tool's name. A tool is forced only once.
        A call that needs a person ends the run as `paused`: see `resume`.

        Raises `AgentError` if the model cannot be asked. That, and any other exception that ends a run
        (`KeyboardInterrupt` and `CancelledError` too), has the run so far as its `.run`.
        """
        return run_sync(
            _outcome(
                self._start(text, history, principal, conversation, tool_choice, blocking=True, stream=False)
            )
        )

    async def arun(
        self,
        text: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
        tool_choice: ToolChoice = None,
    ) -> Run:
        """`run`, for async code."""
        return await _outcome(
            self._start(text, history, principal, conversation, tool_choice, blocking=False, stream=False)
        )

    def stream(
        self,
        text: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
        tool_choice: ToolChoice = None,
    ) -> Generator[Event, None, None]:
        """`run`, as `Event`s. The last is the `end`. Closing the stream early stops the run."""
        return _stepped(
            self._start(text, history, principal, conversation, tool_choice, blocking=True, stream=True)
        )

    def astream(
        self,
        text: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
        tool_choice: ToolChoice = None,
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for async code."""
        return self._start(text, history, principal, conversation, tool_choice, blocking=False, stream=True)

    def resume(
        self,
        run_id: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
    ) -> Run:
        """Go on with a paused run, in any process. It stays `paused` while a call is undecided.

        However often it is asked, nothing is repeated: a run that has ended is returned as recorded, and one
        that somebody else is resuming is waited for. `principal` limits it to that caller's runs.
        So does `conversation`, which also brings its `deps`. The run stays in its own conversation.
        `history` is the conversation's messages, if it has gone on since the pause.

        Raises `ToolcribError` if there is no such run, or it began with another API; otherwise as `run` does.
        """
        return run_sync(
            _outcome(self._resume(run_id, history, principal, conversation, blocking=True, stream=False))
        )

    async def aresume(
        self,
        run_id: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
    ) -> Run:
        """`resume`, for async code."""
        return await _outcome(
            self._resume(run_id, history, principal, conversation, blocking=False, stream=False)
        )

    def stream_resume(
        self,
        run_id: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
    ) -> Generator[Event, None, None]:
        """`resume`, as events."""
        return _stepped(self._resume(run_id, history, principal, conversation, blocking=True, stream=True))

    def astream_resume(
        self,
        run_id: str,
        *,
        history: Iterable[Any] | None = None,
        principal: Principal | None = None,
        conversation: Conversation | None = None,
    ) -> AsyncGenerator[Event, None]:
        """`stream_resume`, for async code."""
        return self._resume(run_id, history, principal, conversation, blocking=False, stream=True)

    def paused(
        self, *, principal: Principal | None = None, conversation: Conversation | None = None
    ) -> list[Run]:
        """A caller's runs that wait for `resume`, soonest to expire first; or only one conversation's."""
        principal, given = _caller_in(principal, conversation)
        rows = unfinished_runs(self._setup.backend.run_database, self._setup.backend.caller(principal))
        return [
            self._loop(id, blocking=True, stream=False).show(state)
            for id, saved in rows
            if not (state := State.loads(saved)).has_ended
            and state.format == self._setup.api.format
            and (given is None or given.id == state.conversation)
        ]

    apaused = async_twin(paused)

    def _start(
        self,
        text: str,
        history: Iterable[Any] | None,
        principal: Principal | None,
        conversation: Conversation | None,
        tool_choice: ToolChoice,
        *,
        blocking: bool,
        stream: bool,
    ) -> Events:
        expect(isinstance(text, str) and bool(text.strip()), "text", "non-empty text", text)
        run_id, messages = f"run_{secrets.token_hex(16)}", _messages_of(history)
        principal, given = _caller_in(principal, conversation)
        caller = self._setup.backend.caller(principal)
        scope = scope_to_start(run_id, caller, given, messages)
        # Within any call, the prompt is made of what a model or a stranger wrote.
        is_users = not (is_in_handler() or IN_CALL.get() or is_in_frameworks_tool())
        loop = self._loop(run_id, blocking, stream)
        return loop.start(text, messages, caller, scope, tool_choice, is_users=is_users)

    def _resume(
        self,
        run_id: str,
        history: Iterable[Any] | None,
        principal: Principal | None,
        conversation: Conversation | None,
        *,
        blocking: bool,
        stream: bool,
    ) -> Events:
        expect(isinstance(run_id, str), "run_id", "the id of a run", run_id)
        principal, given = _caller_in(principal, conversation)
        return self._loop(run_id, blocking, stream).resume(principal, given, _messages_of(history))

    def _loop(self, run_id: str, blocking: bool, stream: bool) -> Loop:
        threads = self._setup.backend.threads
        return Loop(self._setup, threads.blocking if blocking else threads.awaiting, run_id, stream=stream)


def _messages_of(history: Iterable[Any] | None) -> list[Any]:
    is_list = isinstance(history, Iterable | None) and not isinstance(history, str | Mapping)
    expect(is_list, "history", "a list of messages, such as run.messages", history)
    return history if isinstance(history, list) else list(history or ())


def _caller_in(
    principal: Principal | None, conversation: Conversation | None
) -> tuple[Principal | None, Scope | None]:
    principal = None if principal is None else caller_of(principal)
    if conversation is None:
        return principal, None
    expect(
        isinstance(conversation, Conversation), "conversation", "from registry.conversation(id)", conversation
    )
    if principal and identity(principal) != identity(conversation.principal):
        raise ToolcribError(
            f"Conversation {conversation.id!r} belongs to another caller than principal=. Leave principal= "
            "out, and give it to registry.conversation()."
        )
    return principal or conversation.principal, scope_of(conversation)


async def _outcome(events: Events) -> Run:
    async with aclosing(events):
        async for event in events:
            run = event.run
    return run


def _stepped(events: Events) -> Generator[Event, None, None]:
    async def following() -> Event | None:
        return await anext(events, None)

    try:
        while event := run_sync(following()):
            yield event
    finally:
        run_sync(events.aclose())
