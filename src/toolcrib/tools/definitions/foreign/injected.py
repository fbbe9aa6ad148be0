"""What the injected parameters of another framework's tool get here.

Under that framework's own runner it is what the runner made. Elsewhere it is the call's id, and its `deps`.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from inspect import Parameter
from typing import Any, get_args, get_origin

from toolcrib.base.calls import Context
from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.base.relay import Relay, kinds_of
from toolcrib.base.scope import CURRENT
from toolcrib.tools.definitions.injection import Scope, refuse_injected_parameter


def is_injected(parameter: Parameter, scope: Scope) -> bool:
    try:
        refuse_injected_parameter("", parameter, scope)
    except DefinitionError:
        return True
    return False


def current_relay() -> Relay:
    call = CURRENT.get()
    return (call.relay if call else None) or Relay()


def injected_value(tool: str, parameter: Parameter, context: Context[Any]) -> Any:
    deps, name = context.deps, parameter.name
    markers = {_name_of(each): each for each in _parts_of(parameter.annotation)}
    config: Any = {"configurable": dict(deps) if isinstance(deps, Mapping) else {}}
    if runtime := _own("ToolRuntime"):
        config = runtime.config | {"configurable": runtime.config["configurable"] | config["configurable"]}
    if "InjectedToolCallId" in markers:
        return runtime.tool_call_id if runtime else context.call_id
    if "RunnableConfig" in markers:
        return config
    if "ToolRuntime" in markers:
        from langgraph.prebuilt import ToolRuntime

        state: Any = {}
        runtime = runtime or ToolRuntime(state, deps, config, lambda _: None, context.call_id, None)
        return replace(runtime, context=deps, config=config)
    if "InjectedStore" in markers and runtime and runtime.store is not None:
        return runtime.store
    if "InjectedState" in markers and runtime:
        state = {"messages": runtime.state} if isinstance(runtime.state, list) else runtime.state
        if not (field := getattr(markers["InjectedState"], "field", None)):
            return state
        if (value := _member(state, field, Parameter.empty)) is not Parameter.empty:
            return value
    if "RunContext" in markers:
        from pydantic_ai import RunContext, RunUsage

        no_model: Any = None
        if run := _own("RunContext"):
            return replace(run, deps=deps)
        return RunContext(
            deps=deps, model=no_model, usage=RunUsage(), tool_call_id=context.call_id, tool_name=tool
        )
    if markers.keys() & {"RunContextWrapper", "ToolContext"}:
        return tool_context(tool, context)
    default = None if name in ("callbacks", "run_manager") else parameter.default
    if (value := _member(deps, name, default)) is Parameter.empty:
        raise ToolcribError(
            f"Tool {tool!r}: {name!r} is injected, and the conversation's deps has no {name}."
        )
    return value


def tool_context(tool: str, context: Context[Any], arguments: str = "") -> Any:
    from agents.tool_context import ToolContext

    if own := copy(_own("ToolContext")):
        own.context = context.deps
        return own
    return ToolContext(context.deps, tool_name=tool, tool_call_id=context.call_id, tool_arguments=arguments)


def _own(kind: str) -> Any:
    """The running framework's context, if it is of this class."""
    relay = current_relay()
    return relay.for_handler(relay.context) if kind in [name for _, name in kinds_of(relay.context)] else None


def _member(owner: Any, name: str, default: Any) -> Any:
    return owner.get(name, default) if isinstance(owner, Mapping) else getattr(owner, name, default)


def _parts_of(hint: Any) -> Iterator[Any]:
    """A hint, and those in its union or `Annotated`."""
    yield get_origin(hint) or hint
    for inner in get_args(hint):
        yield from _parts_of(inner)


def _name_of(part: Any) -> str:
    return getattr(part, "__name__", type(part).__name__)
