"""The two halves of a tool: what the model is shown, and the code behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from toolcrib.base.calls import Principal, RiskLevel
from toolcrib.base.messages import Reason

Schema = dict[str, Any]

READ_ONLY_META = "toolcrib/read_only"
"""In a tool's `_meta`: its `read_only`, which toolcrib's `readOnlyHint` does not tell."""
_RISK_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint")


def given_hints(annotations: Any) -> dict[str, Any]:
    """MCP's annotations, as data or as an SDK's object, without those that are left unset."""
    data = annotations.model_dump(by_alias=True) if hasattr(annotations, "model_dump") else annotations
    return (
        {key: value for key, value in data.items() if value is not None} if isinstance(data, Mapping) else {}
    )


def hinted_risk(hints: Mapping[str, Any]) -> RiskLevel:
    """From MCP's annotations, by whose defaults a tool writes and destroys."""
    if hints.get("readOnlyHint") is True:
        return RiskLevel.LOW
    return RiskLevel.MEDIUM if hints.get("destructiveHint") is False else RiskLevel.HIGH


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Definition:
    """What the model is shown."""

    name: str
    description: str
    parameters: Schema
    """JSON Schema 2020-12 under an object root, exactly as shown and as enforced. Never mutated."""
    fingerprint: str
    """Stands for the description and parameters alone, so that a version outlives its handler."""
    model: type[Any] | None = None
    """The Pydantic model that was given as `parameters`, if one was."""
    details: Mapping[str, Any] | None = None
    """The rest of an MCP upstream's definition: title, annotations, outputSchema, icons and _meta."""
    is_listed: bool = True
    """False for what is guarded like a tool and offered to no model: a resource's read, an app's own tool."""

    @property
    def reviewed_details(self) -> dict[str, Any] | None:
        """Those that a model may read, without the hints that its risk stands for."""
        if self.details is None:
            return None
        hints = self.details.get("annotations", {}).items()
        said = {k: v for k, v in hints if k not in _RISK_HINTS and (k, v) != ("openWorldHint", True)}
        found = {key: self.details.get(key) for key in ("title", "outputSchema")} | {"annotations": said}
        return {key: value for key, value in found.items() if value}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Handler:
    """The code behind a tool, and how its arguments reach it."""

    function: Callable[..., Any]
    """Takes keyword arguments only."""
    is_async: bool
    context_parameter: str | None = None
    build: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Makes the function's values from validated JSON, which it leaves unchanged; None if JSON will do.

    Raises Pydantic's `ValidationError` when the user's own validators refuse.
    """
    keys: Mapping[str, str] = field(default_factory=dict)
    """By a parameter's name, its name in the arguments, where that differs."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """By name, what a parameter gets when it is left out."""
    model_parameter: str | None = None
    """The one parameter of a function that takes all its arguments as a Pydantic model."""
    guard: object = None
    """Set where `@guarded` registered the tool, for its function's direct calls."""
    is_direct_only: bool = False
    """It takes values that only a direct call brings, such as `self`."""
    takes_call: bool = False
    """For toolcrib's own: a coroutine function that is given the call first, and waits through its driver."""
    takes_deps: bool = False
    """Its context is typed `Context[X]`."""
    refusal: Callable[[Principal], Reason | None] | None = None
    """For one that acts as its caller: why it cannot do so for this one. Reads the store."""
    declared: Callable[..., Any] | None = None
    """The function as it was registered, for its return type."""


PLAIN_JSON = Handler(dict, is_async=False)
"""For preparing a call that no handler here will run."""
