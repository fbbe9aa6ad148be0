"""Every size, count and interval that a registry holds itself to."""

from dataclasses import dataclass, fields

from toolcrib.errors import ToolcribError

MIB = 1024 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Pass as `ToolRegistry(limits=Limits(...))`, or set under `[limits]` in the config."""

    argument_bytes: int = 4 * MIB
    argument_depth: int = 64
    schema_bytes: int = 2 * MIB
    schema_depth: int = 64
    request_bytes: int = 8 * MIB
    result_chars: int = 20_000
    breaker_failures: int = 5
    breaker_pause_seconds: float = 30
    health_interval_seconds: float = 30
    threads_per_tool: int = 32
    """Each tool has threads of its own, so that a stuck one starves only itself."""
    background_workers: int = 8
    """Queued calls of each tool that this process runs at once. With 0 it leaves them to other processes."""
    buffered_records: int = 50_000
    """Records held while the store is down. Beyond this, low-risk calls are refused too."""
    memory_records: int = 10_000
    """Records that an in-memory registry keeps."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            kinds = (int,) if field.type is int else (int, float)
            may_be_zero = field.name == "background_workers"
            if type(value) not in kinds or not (value > 0 or (may_be_zero and value == 0)):
                kind = "whole number" if field.type is int else "number"
                raise ToolcribError(f"The limit {field.name} must be a positive {kind}, not {value!r}.")
