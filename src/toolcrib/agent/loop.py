"""The loop, written once: it waits only through a `Driver`, so sync callers step it without an event loop."""

from __future__ import annotations

import base64
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from toolcrib.agent import spans
from toolcrib.agent.apis.base import Api, Choice, Ending, RejectedCallError, Turn, check_rejected_call
from toolcrib.agent.conversations import (
    check_same_conversation,
    foreign_messages,
    late_results,
    messages_from,
    scope_to_resume,
)
from toolcrib.agent.model import Connection
from toolcrib.agent.nesting import Nested
from toolcrib.agent.output import OutputType, WrongAnswerError
from toolcrib.agent.reply_text import holds_call
from toolcrib.agent.run import AgentError, Event, Run, Usage
from toolcrib.agent.state import OpenCall, State
from toolcrib.agent.tool_choice import read_choice
from toolcrib.agent.tools import AgentTools, History, Listing
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Status, outcome
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.base.scope import Scope, pinned
from toolcrib.base.tracing import answering
from toolcrib.engine.backend import Backend
from toolcrib.engine.stored.calls import Pause, pause_of
from toolcrib.store.db.database import digest
from toolcrib.store.principals import StoredPrincipal
from toolcrib.store.runs import StoredRun
from toolcrib.tools.providers.formats.common import Json, WireCall, get, own_id, unfinished

if TYPE_CHECKING:
    from opentelemetry.trace import Span

Events = AsyncGenerator[Event, None]

_NOT_ALLOWED = "Not run: no tool may be used for this request. Answer in words."
_BAD_CALLS = "was still making calls that the API rejects"


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """What an Agent was given."""

    api: Api
    backend: Backend
    scene: str | None
    system: str | None
    client: Any
    strict: bool
    max_iterations: int
    token_budget: int | None
    keep_seconds: float
    output: OutputType | None


class Loop:
    """One `run` or `resume`."""

    state: State
    tools: AgentTools
    scope: Scope

    def __init__(self, setup: Setup, driver: Driver, run_id: str, *, stream: bool) -> None:
        self.run = Run(run_id)
        self._setup, self._driver, self._stream = setup, driver, stream
        self._api, self._backend = setup.api, setup.backend
        self._model = Connection(setup.api, setup.client, driver)
        self._stored = StoredRun(self._backend.run_database, run_id, setup.keep_seconds)
        self._choice = Choice()
        self._principal: Principal | None = None
        self._span: Span | None = None

    async def start(
        self,
        text: str,
        history: list[Any],
        caller: Principal,
        scope: Scope,
        choice: object,
        *,
        is_users: bool,
    ) -> Events:
        setup, self.scope = self._setup, scope
        earlier = None
        if isinstance(history, History) and history.backend_id == id(setup.backend):
            earlier = history.listing
        self.tools = await self._driver.offload(self._tools_for, setup.scene, caller, earlier)
        if history:
            await self._driver.call(self._bring_labels, history, caller)
        self.tools.dispatcher.credit_to(text)
        self._choice, self._principal = read_choice(choice, self._api, self.tools), caller
        if scope.id and is_users:
            # To a server, a conversation is that of whoever makes its calls.
            told = scope if self._backend.is_local else replace(scope, owner=caller)
            await self._driver.offload(self._backend.add_user_message, told, text)
        self.state = State(
            format=self._api.format,
            caller=StoredPrincipal.of(caller, strict=False),
            system=setup.output.prompt(setup.system) if setup.output else setup.system,
            listing=self.tools.listing,
            messages=self._sendable([*history, self._api.user(text)]),
            tools_allowed=self._choice.mode != "none",
            conversation=scope.id,
            owner=(scope.owner.id, scope.owner.tenant),
            needs_deps=scope.deps_for(is_typed=False) is not None,
        )
        async with Nested(self._guarded()) as events:
            async for event in events:
                yield event
        yield Event("end", self.run)

    async def resume(self, principal: Principal | None, given: Scope | None, history: list[Any]) -> Events:
        call, ticker = self._driver.call, self._backend.threads.ticker
        ticker.jobs.append(self._stored.renew)
        try:
            ticker.start()
            while (saved := await call(self._stored.claim, principal)) is None:
                await self._driver.sleep(0.1)
            self.state = state = State.loads(saved)
            if state.format != self._api.format:
                raise ToolcribError(
                    f"Run {self.run.id} speaks {state.format!r}: resume it with such a model."
                )
            caller = principal or await call(self._current, state.caller)
            state.caller, self._principal = StoredPrincipal.of(caller, strict=False), principal
            self.tools = await call(self._tools_for, state.listing.scene, caller, state.listing)
            self.scope = scope_to_resume(self.run.id, state, given)
            await call(self._take_newer, history, caller)
            if state.has_ended:
                if state.status == "done" and self._setup.output:
                    with suppress(WrongAnswerError):  # Masking a secret may have spoilt it.
                        self.run.value = self._setup.output.read(state.output)
                self._publish()
            elif state.needs_deps and self.scope.deps is None:
                state.status, state.reason = "paused", f"The run cannot go on: {reasons.DEPS_NOT_BROUGHT()}."
                self._publish()
            else:
                state.status = "running"
                async with Nested(self._guarded()) as events:
                    async for event in events:
                        yield event
        finally:
            ticker.jobs.remove(self._stored.renew)
            with suppress(StoreError):  # Then the lease lapses by itself.
                await call(self._stored.release)
        yield Event("end", self.run)

    def show(self, state: State) -> Run:
        """A stored run as it stands. Nothing is run, and no lease is taken."""
        self.state, self.scope = state, state.scope(self.run.id)
        self.tools = self._tools_for(state.listing.scene, state.caller.principal(), state.listing)
        self._publish()
        return self.run

    def _bring_labels(self, history: list[Any], caller: Principal) -> None:
        foreign = foreign_messages(self._backend, self.scope, caller, history)
        if foreign and (tools := self.tools.labelled_in(self._sendable(foreign))):
            with pinned(self.scope):
                self._backend.take_labels(caller, tools)

    def _take_newer(self, history: list[Any], caller: Principal) -> None:
        check_same_conversation(self.run.id, self.state, history)
        messages = self._sendable(history)
        is_part_of_own = messages == self._sendable(self._messages())[: len(messages)]
        if not is_part_of_own and digest(messages) not in self.state.pauses:
            self._bring_labels(history, caller)
            self.state.move_on(messages)

    async def _guarded(self) -> Events:
        """The turns. However they end, `run` is up to date and valid, and so is what the store holds."""
        try:
            self._publish()
            with spans.span("invoke_agent", self._api) as self._span:
                async with Nested(self._turns()) as events:
                    async for event in events:
                        yield event
            self._publish()
            await self._driver.call(self._store_outcome)
        except BaseException as error:
            if self.state.status == "running":
                self.state.status = "stopped"
            self._publish()
            self.run.status = "stopped"
            error.run = self.run  # type: ignore[attr-defined]
            if self._stored.held and self.state.status == "stopped":
                with suppress(ToolcribError):
                    await self._driver.call(self._store_interruption)
            raise
        finally:
            await self._model.close()

    async def _turns(self) -> Events:
        state = self.state
        if awaited := [each for each in state.calls if each.awaited]:
            await self._side_by_side(self._fetch, awaited)
            for each in awaited:
                if not each.awaited:
                    yield self._event(each)
        while not any(each.awaited for each in state.calls):
            for each in state.calls:
                self.tools.add_result_tool_for(each.result)
            state.close_turn(self._messages())
            if state.status != "running":
                return
            if reason := self._limit_reached("was still calling tools"):
                state.status, state.reason = "limit", reason
                return
            try:
                async with Nested(self._ask()) as events:
                    async for event in events:
                        yield event
            except RejectedCallError as error:
                state.usage += Usage(requests=1)
                self._send_back(reasons.CALL_REJECTED(why=str(error)), _BAD_CALLS)
            except AgentError as error:
                if (mended := self._api.mend(state.messages, error)) is None:
                    raise
                state.messages = mended
            if not state.calls:
                continue
            for each in state.calls:
                # A remote registry may have to fetch its list to say which arguments are secret.
                call, shown = each.call, await self._driver.offload(self.tools.masked, each.call)
                yield Event("call", self.run, call_id=call.id, name=call.name, arguments=shown)
            await self._run_calls()
            for each in state.calls:
                yield self._event(each)
        state.status = "paused"

    async def _ask(self) -> Events:
        """One model turn. Nothing of it enters the history until all of it has come."""
        api, state = self._api, self.state
        choice = self._choice if state.tools_allowed else Choice("none")
        tools = self.tools.listing.declarations + api.server_tools
        request = api.request(state.system, state.messages, tools, choice)
        with spans.span(api.operation, api, self._span) as span, self._model.explaining():
            if self._stream:
                assembler = api.assembler()
                async with Nested(self._model.chunks(request)) as chunks:
                    async for chunk in chunks:
                        if text := assembler.add(chunk):
                            yield Event("text", self.run, text=text)
                reply = assembler.reply()
            else:
                with spans.within(span):
                    reply = await self._model.whole(request)
            calls = self._calls_in(reply)
            turn = api.turn(reply)
            spans.note_turn(span, turn)
        ending = api.ending(turn.finish_reason)
        if ending is Ending.REFUSED:
            calls = [replace(call, problem=unfinished(turn.finish_reason)) for call in calls]
        if calls:  # A tool is forced only once, or the model could never answer in words.
            self._choice = Choice()
        state.messages += self._sendable(turn.messages)
        state.calls = [
            OpenCall(call, outcome(Status.CANCELLED, reasons.RUN_STOPPED_BEFORE()), is_late=self._stored.held)
            for call in calls
        ]
        state.output, state.usage = self._sendable(turn.text), state.usage + turn.usage
        if ending is Ending.REFUSED:
            by = "" if turn.finish_reason == "refusal" else f" ({turn.finish_reason})"
            state.status, state.reason = "limit", f"The model refused to answer{by}."
        elif not calls:
            self._conclude(turn, ending)
        self._publish()

    def _conclude(self, turn: Turn, ending: Ending) -> None:
        """After a turn with no calls: end the run, or leave it running for the model to be asked again."""
        state = self.state
        if ending is Ending.CUT_OFF:
            state.status, state.reason = "limit", f"The model's reply was cut off ({turn.finish_reason})."
        elif ending is Ending.BAD_CALL:
            self._send_back(reasons.CALL_REJECTED(why=turn.finish_reason), _BAD_CALLS)
        elif ending is Ending.WHOLE:
            self._take_answer(state.output)

    def _take_answer(self, answer: str) -> None:
        value, wrong = answer, None
        if output := self._setup.output:
            try:
                value = output.read(answer)
            except WrongAnswerError as error:
                wrong = error.reason
        # Data of the type that was asked for may well describe a call.
        if isinstance(value, str) and (names := self.tools.names()) and holds_call(answer, names):
            doing = "was still writing its calls as text (is the server's tool-call parser on?)"
            self._send_back(reasons.CALL_IN_TEXT(), doing)
        elif wrong:
            self._send_back(wrong, "had given no answer that fits output_type")
        else:
            self.state.status, self.run.value = "done", value if output else None

    def _send_back(self, correction: Reason, doing: str) -> None:
        """Tell the model what to correct, unless it has no turn left."""
        if reason := self._limit_reached(doing):
            self.state.status, self.state.reason = "limit", reason
        else:
            self.state.messages.append(self._sendable(self._api.user(str(correction))))

    def _calls_in(self, reply: Json) -> list[WireCall]:
        api = self._api
        if error := reply.get("error"):  # Gateways send one with HTTP 200.
            check_rejected_call(error)
            raise AgentError(f"The model {api.model} failed: {str(get(error, 'message') or error)[:500]}")
        seen = {call.get(api.id_key, "") for call in api.calls_in(self.state.messages)}
        for call in api.calls_in(api.said(reply)):
            own_id(call, seen, api.id_key)
        calls = self.tools.wire.calls(reply)
        return calls if self.state.tools_allowed else [replace(call, problem=_NOT_ALLOWED) for call in calls]

    async def _run_calls(self) -> None:
        async def answer(each: OpenCall) -> None:
            each.result = await self.tools.dispatcher.answer(each.call, self._driver)
            each.awaited = each.result.status is Status.PENDING

        # Saved before they start: should this process die, the next to resume must not make them again.
        for each in self.state.calls:
            each.result = outcome(Status.UNKNOWN, reasons.RUN_STOPPED_DURING())
        await self._checkpoint()
        await self._side_by_side(answer, self.state.calls)
        if any(each.awaited for each in self.state.calls):
            self.state.note_pause()
        await self._checkpoint()

    async def _fetch(self, each: OpenCall) -> None:
        """Run a call that has been approved, or learn what became of it."""
        with answering(each.call.id):
            result = await self._backend.calls.finish(each.result.id, self._principal, self._driver)
        if (pause := pause_of(result)) is not Pause.OUTAGE:  # That is no outcome: the call may still run.
            each.result, each.awaited = result, pause in (Pause.APPROVAL, Pause.QUESTION)

    async def _side_by_side(self, work: Callable[[OpenCall], Work[None]], calls: list[OpenCall]) -> None:
        with spans.within(self._span), pinned(self.scope):
            await self.tools.dispatcher.gather(
                [each.call for each in calls], [partial(work, each) for each in calls], self._driver
            )
        self._publish()

    def _limit_reached(self, doing: str) -> str | None:
        setup, usage = self._setup, self.state.usage
        if usage.requests >= setup.max_iterations:
            return f"The model {doing} after max_iterations={setup.max_iterations} turns."
        if setup.token_budget is not None and usage.total_tokens >= setup.token_budget:
            return (
                f"The run has used {usage.total_tokens:,} tokens, and token_budget is {setup.token_budget:,}."
            )
        return None

    def _messages(self) -> list[Json]:
        calls = self.state.calls
        if self.state.has_moved_on:
            is_due = calls and not any(each.awaited for each in calls)
            return self.state.messages + ([self._api.user(late_results(calls))] if is_due else [])
        return self.state.messages + self.tools.wire.messages(
            [c.call for c in calls], [c.result for c in calls]
        )

    def _publish(self) -> None:
        run, state = self.run, self.state
        run.status, run.output, run.usage, run.reason = state.status, state.output, state.usage, state.reason
        run.messages = history = History(messages_from(self.scope, self._messages()))
        history.listing = state.listing = self.tools.listing
        run.conversation_id = state.conversation or None
        history.backend_id = id(self._setup.backend)
        # Identical calls share one approval.
        run.pending = list(
            {c.result.id: c.result for c in state.calls if c.result.status == "pending"}.values()
        )

    def _event(self, each: OpenCall) -> Event:
        call, result = each.call, each.result
        return Event("result", self.run, text=result.text, call_id=call.id, name=call.name, result=result)

    async def _checkpoint(self) -> None:
        if self._stored.held:
            await self._driver.call(self._stored.save, self.state.dumps())

    def _store_outcome(self) -> None:
        state = self.state
        if (
            state.status == "paused"
            and (shown := digest(self._sendable(self.run.messages))) not in state.pauses
        ):
            state.pauses.append(shown)
        if not self._stored.held:
            if state.status == "paused":
                self._stored.create(state.caller.principal(), state.scope(self.run.id).owner, state.dumps())
            return
        found = [] if state.status == "paused" else list(self.tools.secrets_in(state.messages))
        # The user's own words and the model's reasoning can hold a secret too, so no message is kept.
        for secrets, arguments in found:
            state = replace(state, messages=[], pauses=[], output=secrets.scrub(state.output, arguments))
        self._stored.save(state.dumps(), state.has_ended)
        self._stored.release(erased_secrets=bool(found))

    def _store_interruption(self) -> None:
        for each in self.state.calls:
            if each.awaited:  # It may have started since it was last seen pending.
                with pinned(self.scope):
                    result = self._backend.calls.result(each.result.id, None)
                each.result = each.result if pause_of(result) is Pause.OUTAGE else result
        self._publish()
        self._stored.save(self.state.dumps())

    def _current(self, stored: StoredPrincipal) -> Principal:
        if not stored.is_complete:
            raise ToolcribError(
                f"The attributes of run {self.run.id}'s caller could not be stored. Pass principal=."
            )
        if (caller := self._backend.calls.current(stored.principal())) is None:
            raise ToolcribError(f"Run {self.run.id} is {stored.principal().id}'s, who no longer has access.")
        return caller

    def _tools_for(self, scene: str | None, caller: Principal, earlier: Listing | None) -> AgentTools:
        setup = self._setup
        return AgentTools(
            setup.backend, self._api, scene=scene, caller=caller, strict=setup.strict, earlier=earlier
        )

    def _sendable(self, value: Any) -> Any:
        """A copy as JSON data. Half a surrogate pair in a history would fail every later request.

        Halves come from a broken keystroke, or from a stream that splits an emoji, and those are joined.
        """
        text = json.dumps(value, ensure_ascii=False, default=self._plain)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

    def _plain(self, value: Any) -> object:
        if isinstance(value, bytes):  # Gemini's signatures and images.
            return base64.b64encode(value).decode()
        if hasattr(value, "model_dump"):
            return self._api.plain(value)
        raise ToolcribError(
            f"history takes messages as dicts or SDK objects, and holds a {type(value).__name__}."
        )
