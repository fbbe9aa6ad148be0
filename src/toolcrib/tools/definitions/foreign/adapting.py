"""The handler and the options that stand for another framework's tool."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

from toolcrib.base.calls import Context, RiskLevel
from toolcrib.base.errors import DefinitionError, FailedUpstreamError, ToolError
from toolcrib.base.relay import is_tool_error, kinds_of
from toolcrib.tools.definitions.foreign.injected import current_relay, injected_value, is_injected
from toolcrib.tools.definitions.foreign.readers import Foreign
from toolcrib.tools.definitions.hiding import Proceed, hiding
from toolcrib.tools.definitions.signatures import read_signature

# Typed, so that it gets a framework's own dependencies too.
_CONTEXT = Parameter("toolcrib_context", Parameter.KEYWORD_ONLY, annotation=Context[Any])


def handler_of(tool: Foreign) -> Callable[..., Any]:
    """Its function, with the injected parameters out of the model's reach."""
    if checks := [name for name, check in tool.checks.items() if check]:
        raise DefinitionError(
            f"Tool {tool.name!r}: only its own framework can apply its {' and '.join(checks)}. "
            "Take that off, and say the same with roles=, a policy or a middleware."
        )
    signature = read_signature(tool.name, tool.function)
    injected = [p for p in signature.parameters if p.name in tool.hidden or is_injected(p, signature.scope)]

    async def awaited(work: Any) -> Any:
        with _translating_errors():
            return _unwrapped(tool, await work)

    def run(proceed: Proceed, added: dict[str, Any]) -> Any:
        values = {p.name: injected_value(tool.name, p, added[_CONTEXT.name]) for p in injected}
        with _translating_errors():
            value = proceed(values)
        return awaited(value) if hasattr(value, "__await__") else _unwrapped(tool, value)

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


def _unwrapped(tool: Foreign, value: Any) -> Any:
    """What the tool's own framework would show the model."""
    if ("fastmcp", "ToolResult") in kinds_of(value):
        text = "\n".join(getattr(block, "text", f"[{block.type} left out]") for block in value.content)
        if value.is_error:
            raise FailedUpstreamError(text)
        return text if value.structured_content is None else value.structured_content
    if ("pydantic_ai", "ToolReturn") in kinds_of(value):
        return value.return_value if value.content is None else [value.return_value, value.content]
    if ("langgraph", "Command") in kinds_of(value) and current_relay().framework != "LangGraph":
        raise FailedUpstreamError(
            f"The tool {tool.name} ran, but its Command needs a LangGraph run to apply it."
        )
    return value[0] if tool.has_artifact else value


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_tool_error(error) and not current_relay().framework:  # A framework gets its own back.
            raise ToolError(str(error)) from error
        if ("fastmcp", "ToolError") not in kinds_of(error):
            raise
        # FastMCP's client raises it too, for whatever went wrong at a server.
        raise FailedUpstreamError(str(error)) from error
