"""Text in English and Chinese. Both stand side by side in a `Phrase`, where the text is used.

What is stored, sent or decided on is a `Reason`: the code of a `Message`, which `reasons.py` lists.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Phrase(NamedTuple):
    en: str
    zh: str

    def __call__(self, language: str, /, **values: object) -> str:
        """In that language, or else in English. Any values fill the names in braces."""
        text = self.zh if language == "zh" else self.en
        return text.format_map(values) if values else text


LANGUAGES = Phrase._fields
_PHRASES: dict[str, Phrase] = {}


@dataclass(frozen=True, slots=True)
class Reason:
    """Why something happened, for programs. `str(reason)` gives it in English, or else gives the code."""

    code: str
    """Such as `needs_approval`. It stays the same when the text is reworded."""
    values: dict[str, Any] = field(default_factory=dict, hash=False)
    """The particulars by name, as JSON data. One that explains further is a `Reason` itself."""

    def __str__(self) -> str:
        return render(self) or self.code


class Message:
    """Declares a code. Calling it with the values gives a `Reason`.

    It has no text where the words are somebody else's, such as a handler's.
    """

    def __init__(self, code: str, en: str = "", zh: str = "") -> None:
        assert code not in _PHRASES, f"The code {code} is declared twice."
        self.code = code
        self.phrase = _PHRASES[code] = Phrase(en, zh)

    def __call__(self, **values: Any) -> Reason:
        return Reason(self.code, values)

    def matches(self, reason: Reason | None) -> bool:
        return reason is not None and reason.code == self.code


def render(
    reason: Reason, language: str = "en", show: Callable[[str, Any], Any] = lambda _, value: value
) -> str:
    """Empty if the code has no text here, or a value was withheld. `show` is given each value by name."""
    values = {
        name: render(value, language, show) if isinstance(value, Reason) else show(name, value)
        for name, value in reason.values.items()
    }
    try:
        return _PHRASES[reason.code](language).format_map(values)
    except KeyError:
        return ""


def reason_data(reason: Reason | None) -> dict[str, Any] | None:
    """A reason as JSON data."""
    if reason is None:
        return None
    values = {k: reason_data(v) if isinstance(v, Reason) else v for k, v in reason.values.items()}
    return {"code": reason.code, "values": values}


def reason_from(data: object) -> Reason | None:
    """The reverse of `reason_data`. None for anything else."""
    match data:
        case {"code": str(code), "values": dict(values)}:
            return Reason(code, {name: reason_from(value) or value for name, value in values.items()})
    return None
