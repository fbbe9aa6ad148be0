"""What the injected parameters of another framework's tool get here: the call's id, and its `deps`."""

from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Any, get_args, get_origin

from toolcrib.base.calls import Context
from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.tools.definitions.injection import Scope, refuse_injected_parameter


def is_injected(parameter: Parameter, scope: Scope) -> bool:
    try:
        refuse_injected_parameter("", parameter, scope)
    except DefinitionError:
        return True
    return False


def injected_value(tool: str, parameter: Parameter, context: Context[Any]) -> Any:
    deps, name = context.deps, parameter.name
    kinds = set(_names_in(parameter.annotation))
    config: Any = {"configurable": dict(deps) if isinstance(deps, Mapping) else {}}
    if "InjectedToolCallId" in kinds:
        return context.call_id
    if "RunnableConfig" in kinds:
        return config
    if "ToolRuntime" in kinds:
        from langgraph.prebuilt import ToolRuntime

        state: Any = {}
        return ToolRuntime(state, deps, config, lambda _: None, context.call_id, None)
    if "RunContext" in kinds:
        from pydantic_ai import RunContext, RunUsage

        no_model: Any = None
        return RunContext(
            deps=deps, model=no_model, usage=RunUsage(), tool_call_id=context.call_id, tool_name=tool
        )
    if not kinds.isdisjoint(("RunContextWrapper", "ToolContext")):
        from agents.tool_context import ToolContext

        return ToolContext(deps, tool_name=tool, tool_call_id=context.call_id, tool_arguments="")
    default = None if name in ("callbacks", "run_manager") else parameter.default
    value = deps.get(name, default) if isinstance(deps, Mapping) else getattr(deps, name, default)
    if value is Parameter.empty:
        raise ToolcribError(
            f"Tool {tool!r}: {name!r} is injected, and the conversation's deps has no {name}."
        )
    return value


def _names_in(hint: Any) -> Iterator[str]:
    """The class of a hint, and those in its union or `Annotated`."""
    kind = get_origin(hint) or hint
    yield getattr(kind, "__name__", type(kind).__name__)
    for inner in get_args(hint):
        yield from _names_in(inner)
