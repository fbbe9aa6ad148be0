"""Functions whose direct calls go through the pipeline."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from types import GenericAlias
from typing import Any, get_type_hints

from toolcrib.api.relays.origins import framework_thread, refusal_of_pooled
from toolcrib.api.relays.pauses import FrameworkCall, Pauses
from toolcrib.api.relays.running import framework_call
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.drivers import Driver, Work, run_sync
from toolcrib.base.errors import DefinitionError, ToolError
from toolcrib.base.relay import Relay
from toolcrib.base.scope import CURRENT, Scope, current_caller, current_scope, in_scope, is_in_handler
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.runtime import Runtime
from toolcrib.store.db.database import digest
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.hiding import Proceed, hiding
from toolcrib.tools.definitions.marking import GUARD, guards_of
from toolcrib.tools.definitions.parameters import read_property
from toolcrib.tools.definitions.signatures import name_of, read_signature, signature_of

_entered: ContextVar[tuple[object, ...]] = ContextVar("toolcrib_entered", default=())
"""Pairs of a call and a guard whose function is running as that call's handler."""


class Guard:
    """Registers a function as a tool. `wrapper` takes the function's place."""

    def __init__(self, runtime: Runtime, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if isinstance(function, staticmethod | classmethod) or not callable(function):
            raise DefinitionError(
                f"A guard goes directly above a function, and takes its options by keyword: {function!r:.80}."
            )
        self.options = options
        self._runtime = runtime
        name = options.get("name") or name_of(function) or "lambda"
        self._hidden, self._context = _hidden_parameters(name, function)
        self._signature = signature_of(function)
        self._tool = tool = build_tool(hiding(function, self._hidden, _run), None, options, runtime.limits)
        if tool.spec.options.background:
            raise DefinitionError(f"Tool {name!r}: a direct call gives a value, so it cannot be background.")
        assert tool.spec.handler is not None
        self._handler = replace(tool.spec.handler, guard=self, is_direct_only=bool(self._hidden))
        tool.spec = tool.spec._replace(handler=self._handler)
        runtime.registrar.add([tool])
        self.wrapper = self._wrap(function)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        threads = self._runtime.threads

        @wraps(function)
        def wrapper(*positional: Any, **named: Any) -> Any:
            with self._as_handler() as is_checked:
                if is_checked:
                    return function(*positional, **named)
            return run_sync(self._call(positional, named, threads.blocking))

        @wraps(function)
        async def async_wrapper(*positional: Any, **named: Any) -> Any:
            with self._as_handler() as is_checked:
                if is_checked:
                    return await function(*positional, **named)
            return await self._call(positional, named, threads.awaiting)

        chosen = async_wrapper if self._handler.is_async else wrapper
        setattr(chosen, GUARD, self)
        return chosen

    @contextmanager
    def _as_handler(self) -> Iterator[bool]:
        """Whether a pipeline is calling the function as a handler. A recursive call is a new call."""
        call = CURRENT.get()
        handler = call.call.plan.handler if isinstance(call, Execution) and call.is_running else None
        if not handler or self not in guards_of(handler.function) or (call, self) in _entered.get():
            yield False
            return
        token = _entered.set((*_entered.get(), (call, self)))
        try:
            yield True
        finally:
            _entered.reset(token)

    def _call(self, positional: tuple[Any, ...], named: dict[str, Any], driver: Driver) -> Work[Any]:
        """An open `with` block's conversation, or a running handler's, comes before a framework's."""
        caller, here = current_caller(), current_scope()
        thread = "" if here and here.id else framework_thread()
        scope = Scope(caller, thread) if thread else None
        if relay := framework_call(self.wrapper, is_nested=is_in_handler()):
            coverage = self._runtime.plans.coverage(self._tool)  # Others are as well off without a key.
            relay.pauses &= bool(coverage.may_pause or coverage.quotas)
            relay.tool, scope = self._tool.name, replace(scope or here or Scope(caller), relay=relay)
        given = self._bind(positional, named)
        return in_scope(scope, self._checked, given, caller, relay or FrameworkCall(), driver)

    async def _checked(
        self, given: Mapping[str, Any], caller: Principal, relay: FrameworkCall, driver: Driver
    ) -> Any:
        runtime, tool, (originals, hidden) = self._runtime, self._tool, self._split(given)
        try:
            arguments = DirectArguments(originals, hidden)
        except ValueError as error:
            refusal = Result(Status.INVALID, str(error), reason=reasons.INVALID_ARGUMENTS())
            return relay.refuse(await runtime.refuse(tool, {}, caller, driver, refusal), None)
        if denial := refusal_of_pooled(runtime, tool, caller):
            return relay.refuse(await runtime.refuse(tool, arguments, caller, driver, denial), None)
        call = partial(runtime.call, tool, arguments, caller, driver)
        result = await (self._relayed(relay, call, arguments, caller, driver) if relay.framework else call())
        is_ok = result.status is Status.OK
        if output := relay.output(result, result.value if is_ok else result.text):
            return output
        if not is_ok:
            return relay.refuse(result, arguments.error)
        if relay.pauses and not relay.has_started:
            return self._as_declared(result.value)
        return result.value if arguments.iterator is None else arguments.iterator

    async def _relayed(
        self,
        relay: FrameworkCall,
        call: Callable[..., Work[Result]],
        arguments: object,
        caller: Principal,
        driver: Driver,
    ) -> Result:
        pauses, what = Pauses(self._runtime, caller, None, driver), (self._tool.name, arguments)
        async with relay.at_work(driver):
            for _ in range(relay.attempt):  # A retry goes past the failures that earlier attempts had.
                number = relay.count(digest(what)) if relay.pauses else 0
                result = await pauses.see_through(relay, (*what, number), call)
                if relay.has_started or not relay.pauses or result.status is not Status.ERROR:
                    break
        return result

    def _as_declared(self, recorded: Any) -> Any:
        """The value of a call that is not run again, with its type where the function names one."""
        from pydantic import TypeAdapter

        with suppress(Exception):  # It may name none, or one that JSON cannot make.
            kind: Any = GenericAlias(list, get_type_hints(self.wrapper)["return"])  # A model takes no config.
            adapter = TypeAdapter(kind, config={"val_json_bytes": "base64"})
            [recorded] = adapter.validate_json(to_text([recorded]))
        return recorded

    def _bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Mapping[str, Any]:
        """The arguments by parameter. Raises `TypeError` as the function would."""
        given = self._signature.bind_partial(*positional, **named)
        if self._context:  # The pipeline makes it, so a caller may leave it out.
            given.arguments[self._context] = None
        return self._signature.bind(*given.args, **given.kwargs).arguments

    def _split(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The tool's arguments by their keys, and the hidden ones."""
        originals, hidden = {}, {}
        for name, value in given.items():
            parameter = self._signature.parameters[name]
            if name in self._hidden:
                hidden[name] = value
            elif parameter.kind is parameter.VAR_KEYWORD:
                originals.update(value)
            # `limit: int = None` takes no null, and frameworks pass such defaults on.
            elif name != self._context and not (value is None and parameter.default is None):
                originals[self._handler.keys.get(name, name)] = value
        return originals, hidden


def _run(proceed: Proceed, _: object) -> Any:
    """The handler: the function itself, with what its direct caller gave beside the arguments."""
    call = CURRENT.get()
    if not isinstance(call, Execution) or not isinstance(direct := call.call.raw, DirectArguments):
        return proceed({})
    # Other code ran while the approver decided, and it holds the same objects.
    if call.needs_approval and not call.was_retried and (changed := direct.changed()):
        raise ToolError(str(reasons.MODIFIED_WHILE_WAITING(name=changed[0])), status="denied")

    relay = call.relay or Relay()

    def kept(value: Any) -> Any:
        if isinstance(value, Iterator):
            direct.iterator, value = value, f"[a {type(value).__name__}]"
        return value

    async def awaited(work: Any) -> Any:
        with _noting_errors(direct):
            return kept(await work)

    with _noting_errors(direct):
        value = proceed({name: relay.for_handler(each) for name, each in direct.hidden.items()})
    return awaited(value) if hasattr(value, "__await__") else kept(value)


@contextmanager
def _noting_errors(direct: DirectArguments) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        direct.error = error
        raise


def _hidden_parameters(tool: str, function: Callable[..., Any]) -> tuple[set[str], str | None]:
    """`self`, what a framework injects and what JSON cannot make; and the name of a toolcrib `Context`."""
    hidden = set(list(signature_of(function).parameters)[:1]) & {"self", "cls"}
    signature = read_signature(tool, hiding(function, hidden, _run))
    for parameter in signature.parameters:
        try:
            read_property(tool, parameter, signature, shown=True)
        except DefinitionError:
            hidden.add(parameter.name)
    return hidden, signature.context
