"""How a registry ranks its tools."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from toolcrib.errors import ToolcribError


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Given as `ToolRegistry(selection=...)`, or `[selection]` in the config. By default, words rank."""

    embeddings: bool | str | PathLike[str] = False
    """Rank by meaning too: True for the default model, a hub id, a folder, or `"openai:MODEL"`."""
    chooser: str | None = None
    """A model that picks groups from their descriptions before ranking, as `"openai:MODEL"`."""
    base_url: str | None = None
    """The OpenAI-compatible endpoint of `openai:` models. By default, the SDK's own variables decide."""
    api_key: str | None = field(default=None, repr=False)
    resident_after_calls: int | None = None
    """A tool that this process has called so often becomes resident. The five most called are kept."""

    def __post_init__(self) -> None:
        embeddings, chooser, calls = self.embeddings, self.chooser, self.resident_after_calls
        if not isinstance(embeddings, bool | str | PathLike) or embeddings in ("", "openai:"):
            _refuse("embeddings", "true, a hub id, a folder or 'openai:MODEL'", embeddings)
        if chooser is not None and not (str(chooser).startswith("openai:") and chooser != "openai:"):
            _refuse("chooser", "like 'openai:MODEL' (base_url names any compatible endpoint)", chooser)
        if self.base_url is not None and not str(self.base_url).startswith(("http://", "https://")):
            _refuse("base_url", "an http:// or https:// URL", self.base_url)
        if calls is not None and (type(calls) is not int or calls < 1):
            _refuse("resident_after_calls", "a whole number above 0", calls)


def _refuse(name: str, expected: str, value: Any) -> None:
    raise ToolcribError(f"Selection: {name} must be {expected}, not {value!r}.")
