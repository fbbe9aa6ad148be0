"""Other frameworks' tools, read as a function with options. Frameworks are known by their classes' names.

The function is called without its framework's runner, so that arguments are validated once, before approval.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from inspect import Parameter
from typing import Any, NamedTuple

from toolcrib.calls import Context, RiskLevel
from toolcrib.definitions.foreign_values import injected_value
from toolcrib.definitions.guard_keys import find_guard_in
from toolcrib.definitions.hiding import hiding
from toolcrib.definitions.injection import refuse_injected_parameter
from toolcrib.definitions.signatures import read_signature, signature_of
from toolcrib.errors import DefinitionError, ToolError

_FOR_THE_MODEL = {
    ("langchain_core", "ToolException"),
    ("pydantic_ai", "ModelRetry"),
    ("fastmcp", "ToolError"),
}
_CONTEXT = Parameter("toolcrib_context", Parameter.KEYWORD_ONLY, annotation=Context)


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
    for kind in _kinds(source):
        if reader := _READERS.get(kind):
            return reader(source)
    return _marked_for_fastmcp(source) if callable(source) and hasattr(source, "__fastmcp__") else None


def handler_of(tool: Foreign) -> Callable[..., Any]:
    """Its function, with the injected parameters out of the model's reach."""
    for name in (name for name, check in tool.checks.items() if check):
        raise DefinitionError(
            f"Tool {tool.name!r}: only its own framework can apply its {name}, so here it would guard nothing. "
            "Take that off, and say the same with roles=, a policy or a middleware."
        )
    signature = read_signature(tool.name, tool.function)
    injected = [p for p in signature.parameters if p.name in tool.hidden or _is_injected(p, signature.scope)]

    def finish(value: Any) -> Any:
        if ("fastmcp", "ToolResult") in _kinds(value):
            text = "\n".join(getattr(block, "text", f"[{block.type} left out]") for block in value.content)
            if value.is_error:
                raise ToolError(text)
            return text if value.structured_content is None else value.structured_content
        if ("pydantic_ai", "ToolReturn") in _kinds(value):
            return value.return_value if value.content is None else [value.return_value, value.content]
        return value[0] if tool.has_artifact else value

    async def awaited(work: Any) -> Any:
        with _translating_errors():
            return finish(await work)

    def run(proceed: Callable[[Mapping[str, Any]], Any], added: dict[str, Any]) -> Any:
        values = {p.name: injected_value(tool.name, p, added[_CONTEXT.name]) for p in injected}
        with _translating_errors():
            value = proceed(values)
        return awaited(value) if hasattr(value, "__await__") else finish(value)

    return hiding(tool.function, {p.name for p in injected}, run, [_CONTEXT] if injected else [])


def options_of(tool: Foreign, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, over what the tool says of itself."""
    own = {
        "name": tool.name,
        "description": tool.description or None,
        "timeout_seconds": tool.timeout_seconds,
    }
    options = {key: value for key, value in own.items() if value is not None} | dict(given)
    if tool.needs_approval and str(options.setdefault("risk", RiskLevel.HIGH)).lower() == RiskLevel.LOW:
        raise DefinitionError(
            f"Tool {tool.name!r}: its framework marks it as needing approval, which risk='low' would drop. "
            "Give it a higher risk; a Rule with approvers=0 can waive some calls."
        )
    return options


def _langchain(tool: Any) -> Foreign:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if function is None:  # A subclass. These two are the names that LangChain has its users override.
        inherited = getattr(type(tool), "_arun").__module__.startswith("langchain_core")  # noqa: B009
        function = getattr(tool, "_run" if inherited else "_arun")
    names, schema = set(signature_of(function).parameters), tool.args_schema
    hidden = names & {"callbacks", "run_manager"}
    if isinstance(schema, type):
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
        needs_approval=guard is not None and guard[1] == "risk",
        hidden=frozenset(hidden),
        has_artifact=tool.response_format == "content_and_artifact",
    )


def _openai_agents(tool: Any) -> Foreign:
    async def invoke(toolcrib_context: Context, **arguments: Any) -> Any:
        from agents.tool_context import ToolContext

        text = json.dumps(arguments, ensure_ascii=False)
        context = ToolContext(
            getattr(toolcrib_context, "deps", None),
            tool_name=tool.name,
            tool_call_id=toolcrib_context.call_id,
            tool_arguments=text,
        )
        return await tool.on_invoke_tool(context, text)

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
        needs_approval=bool(tool.annotations and tool.annotations.destructive_hint),
        timeout_seconds=tool.timeout,
        checks={"auth": tool.auth},
    )


def _marked_for_fastmcp(function: Any) -> Foreign | None:
    """`@mcp.tool` leaves a function, which is registered as any other unless it needs FastMCP."""
    resolved, auth = _with_dependencies(function), getattr(function.__fastmcp__, "auth", None)
    if resolved is function and not auth:
        return None
    return Foreign(function.__name__, None, resolved, checks={"auth": auth})


def _with_dependencies(function: Callable[..., Any]) -> Callable[..., Any]:
    """FastMCP resolves its own `Depends`, and closes them after the call."""
    from fastmcp.server.dependencies import without_injected_parameters

    resolved: Any = without_injected_parameters(function)
    if signature_of(resolved).parameters.keys() == signature_of(function).parameters.keys():
        return function
    resolved = partial(resolved)  # FastMCP caches its own, which must stay as it is.
    outer = hiding(resolved, (), lambda proceed, _: proceed({}))
    outer.__wrapped__, outer.__doc__ = function, function.__doc__  # type: ignore[attr-defined]
    return outer


_READERS: dict[tuple[str, str], Callable[[Any], Foreign]] = {
    ("langchain_core", "BaseTool"): _langchain,
    ("agents", "FunctionTool"): _openai_agents,
    ("pydantic_ai", "Tool"): _pydantic_ai,
    ("fastmcp", "Tool"): _fastmcp,
}


def _kinds(value: object) -> list[tuple[str, str]]:
    return [(str(kind.__module__).partition(".")[0], kind.__name__) for kind in type(value).__mro__]


def _is_injected(parameter: Parameter, scope: Callable[[], Mapping[str, Any]]) -> bool:
    try:
        refuse_injected_parameter("", parameter, scope)
    except DefinitionError:
        return True
    return False


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _FOR_THE_MODEL.isdisjoint(_kinds(error)):
            raise
        raise ToolError(str(error)) from error
