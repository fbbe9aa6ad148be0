"""The `[console]` table, which is also `create_app(console={...})`."""

from dataclasses import dataclass

from toolcrib.checks import expect


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleSettings:
    enabled: bool = True
    session_hours: float = 12

    def __post_init__(self) -> None:
        expect(isinstance(self.enabled, bool), "enabled", "true or false", self.enabled)
        hours = self.session_hours
        expect(
            type(hours) in (int, float) and 0 < hours <= 2160, "session_hours", "above 0, up to 2160", hours
        )
