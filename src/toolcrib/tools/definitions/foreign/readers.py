"""Other frameworks' tools, read as a function with options. Frameworks are known by their classes' names.

The function is called without its framework's runner, so that arguments are validated once, before approval.
"""

import json
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from toolcrib.base.calls import Context
from toolcrib.base.errors import DefinitionError
from toolcrib.base.relay import PausedError, Signal, kinds_of
from toolcrib.tools.definitions.definition import given_hints
from toolcrib.tools.definitions.foreign.injected import current_relay, tool_context
from toolcrib.tools.definitions.guard_keys import find_guard_in
from toolcrib.tools.definitions.signatures import read_signature, signature_of


class Foreign(NamedTuple):
    name: str
    description: str | None
    function: Callable[..., Any]
    parameters: Any = None
    """A schema or a Pydantic model, where the function's signature does not say it all."""
    needs_approval: bool = False
    timeout_seconds: float | None = None
    checks: Mapping[str, Any] = {}
    """The framework's own guards by name. Only its runner could apply one that is set."""
    hidden: frozenset[str] = frozenset()
    """Parameters that are injected though their types do not say so."""
    has_artifact: bool = False


def read_foreign(source: Any) -> Foreign | None:
    """None for anything that is not another framework's tool."""
    for kind in kinds_of(source):
        if reader := _READERS.get(kind):
            return reader(source)
    return _marked_for_fastmcp(source) if callable(source) and hasattr(source, "__fastmcp__") else None


def _langchain(tool: Any) -> Foreign:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None:  # A subclass. These two are the names that LangChain has its users override.
        inherited = getattr(type(tool), "_arun").__module__.startswith("langchain_core")  # noqa: B009
        function = getattr(tool, "_run" if inherited else "_arun")
    schema = tool.args_schema
    hidden = signature_of(function).parameters.keys() & {"callbacks", "run_manager"}
    if isinstance(tool.args_schema, type):
        shown = tool.tool_call_schema
        if not hasattr(schema, "model_fields"):
            raise DefinitionError(f"Tool {tool.name!r}: its args_schema must be a Pydantic 2 model.")
        if injected := schema.model_fields.keys() - shown.model_fields.keys():
            checks = schema.__pydantic_decorators__
            if checks.field_validators or checks.model_validators:
                raise DefinitionError(
                    f"Tool {tool.name!r}: its args_schema has both validators and injected fields, so it "
                    "cannot be checked before the call runs. Mark those on the function's parameters instead."
                )
            schema = shown
        hidden = (hidden - schema.model_fields.keys()) | injected
    guard = find_guard_in("metadata", {key: value for key, value in (tool.metadata or {}).items() if value})
    return Foreign(
        tool.name,
        tool.description,
        function,
        schema,
        needs_approval=(guard is not None and guard[1] == "risk") or _is_destructive(tool.metadata),
        hidden=frozenset(hidden),
        has_artifact=tool.response_format == "content_and_artifact",
    )


def _openai_agents(tool: Any) -> Foreign:
    is_agent = getattr(tool, "_is_agent_tool", False)

    async def invoke(toolcrib_context: Context[Any], **arguments: Any) -> Any:
        # An agent can pause its caller's run once the SDK invokes it, but not while that asks about approval.
        if is_agent and kinds_of(current_relay().context)[0] == ("agents", "RunContextWrapper"):
            raise PausedError(Signal.PAUSE_BEFORE)
        text = json.dumps(arguments, ensure_ascii=False)
        return await tool.on_invoke_tool(tool_context(tool.name, toolcrib_context, text), text)

    vars(invoke)["is_agent"] = is_agent
    function = getattr(tool, "__wrapped__", None)  # One that was made by hand has none.
    return Foreign(
        tool.name,
        tool.description,
        function or invoke,
        None if function else tool.params_json_schema,
        needs_approval=bool(tool.needs_approval),
        timeout_seconds=tool.timeout_seconds,
        checks={
            "is_enabled": tool.is_enabled is not True,
            "tool_input_guardrails": tool.tool_input_guardrails,
            "tool_output_guardrails": tool.tool_output_guardrails,
        },
    )


def _pydantic_ai(tool: Any) -> Foreign:
    schema = tool.function_schema
    parameters = list(signature_of(tool.function).parameters.values())
    described = None if schema.parameter_fields else schema.json_schema
    if schema.single_arg_name:  # The fields of its one model are the tool's parameters.
        described = read_signature(tool.name, tool.function).parameters[-1].annotation
        described = described if hasattr(described, "model_fields") else None
    return Foreign(
        tool.name,
        tool.description,
        tool.function,
        described,
        needs_approval=tool.requires_approval,
        timeout_seconds=tool.timeout,
        checks={"prepare": tool.prepare, "args_validator": tool.args_validator},
        hidden=frozenset(p.name for p in parameters[:1] if tool.takes_ctx),
    )


def _fastmcp(tool: Any) -> Foreign:
    async def run(**arguments: Any) -> Any:
        return await tool.run(arguments)

    function = getattr(tool, "fn", None)
    return Foreign(
        tool.name,
        tool.description,
        _with_dependencies(function) if function else run,
        None if function else tool.parameters,
        needs_approval=_is_destructive(tool.annotations),
        timeout_seconds=tool.timeout,
        checks={"auth": tool.auth},
    )


def _marked_for_fastmcp(function: Any) -> Foreign | None:
    """`@mcp.tool` leaves a function, which is registered as any other unless it needs FastMCP."""
    resolved, auth = _with_dependencies(function), getattr(function.__fastmcp__, "auth", None)
    is_destructive = _is_destructive(getattr(function.__fastmcp__, "annotations", None))
    if resolved is function and not auth and not is_destructive:
        return None
    return Foreign(function.__name__, None, resolved, needs_approval=is_destructive, checks={"auth": auth})


def _is_destructive(annotations: object) -> bool:
    hints = given_hints(annotations)
    return bool(hints.get("destructiveHint") or hints.get("destructive_hint"))


def _with_dependencies(function: Callable[..., Any]) -> Callable[..., Any]:
    """FastMCP resolves its own `Depends`, and closes them after the call."""
    from fastmcp.server.dependencies import without_injected_parameters

    resolved: Any = without_injected_parameters(function)
    parameters = signature_of(resolved).parameters
    if parameters.keys() == signature_of(function).parameters.keys():
        return function

    @wraps(function)
    async def call(**arguments: Any) -> Any:
        return await resolved(**arguments)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters.values()]
    call.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    return call


_READERS: dict[tuple[str, str], Callable[[Any], Foreign]] = {
    ("langchain_core", "BaseTool"): _langchain,
    ("agents", "FunctionTool"): _openai_agents,
    ("pydantic_ai", "Tool"): _pydantic_ai,
    ("fastmcp", "Tool"): _fastmcp,
}
