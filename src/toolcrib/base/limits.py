"""Every size, count and interval that a registry holds itself to."""

from dataclasses import dataclass
from typing import Annotated

from toolcrib.base.validation import Count, CountOrZero, Must, check_fields

MIB = 1024 * 1024

_Seconds = Annotated[float, Must("a number above 0", gt=0, quote=True)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The sizes, counts and intervals that a registry holds itself to.

    Pass as `ToolRegistry(limits=Limits(...))`, or set under `[limits]` in the config. A value of the wrong
    type or out of range raises `ToolcribError`.
    """

    argument_bytes: Count = 4 * MIB
    """A call with larger arguments is `invalid`."""
    argument_depth: Count = 64
    """A call whose arguments nest deeper is `invalid`."""
    schema_bytes: Count = 2 * MIB
    """Registering a tool with a larger schema raises `DefinitionError`."""
    schema_depth: Count = 64
    """Registering a tool whose schema nests deeper raises `DefinitionError`."""
    request_bytes: Count = 8 * MIB
    """The server answers a larger body with 413."""
    result_chars: Count = 20_000
    """A longer result is cut, and says how to read on."""
    kept_chars: Annotated[
        int, Must("a whole number from 1 to 50,000,000", ge=1, le=50_000_000, quote=True)
    ] = 16_000_000
    """What the record keeps of one result, or of a traceback. The ceiling is what every database takes."""
    breaker_failures: Count = 5
    """Failures in a row that take a tool out of service."""
    breaker_pause_seconds: _Seconds = 30
    """How long those failures keep it out of service."""
    health_interval_seconds: _Seconds = 30
    """The time between a tool's health checks."""
    question_seconds: Annotated[float, Must("above 0 and at most 1e9", gt=0, le=1e9, quote=True)] = 600
    """How long a handler's question waits for its answer. The ceiling lets its end be given as a date."""
    threads_per_tool: Count = 32
    """Each tool has threads of its own, so that a stuck one starves only itself."""
    background_workers: CountOrZero = 8
    """Queued calls of each tool that this process runs at once. With 0 it leaves them to other processes."""
    buffered_records: Count = 50_000
    """Records held while the store is down. Beyond this, low-risk calls are refused too."""
    memory_records: Count = 10_000
    """Records that an in-memory registry keeps."""

    def __post_init__(self) -> None:
        check_fields(Limits, self)
