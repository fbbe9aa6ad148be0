"""The `[console]` table, which is also `create_app(console={...})`."""

from dataclasses import dataclass
from typing import Annotated

from toolcrib.validation import Flag, Must, check_fields


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleSettings:
    enabled: Flag = True
    session_hours: Annotated[float, Must("above 0, up to 2160", gt=0, le=2160, quote=True)] = 12

    def __post_init__(self) -> None:
        check_fields(ConsoleSettings, self)
