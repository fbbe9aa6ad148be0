"""How a registry ranks its tools."""

from dataclasses import dataclass, field
from os import PathLike

from toolcrib.checks import expect, is_url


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
        is_model = isinstance(embeddings, bool | str | PathLike) and embeddings not in ("", "openai:")
        expect(is_model, "embeddings", "true, a hub id, a folder or 'openai:MODEL'", embeddings)
        is_chooser = chooser is None or (str(chooser).startswith("openai:") and chooser != "openai:")
        expect(is_chooser, "chooser", "like 'openai:MODEL' (base_url names any compatible endpoint)", chooser)
        expect(
            self.base_url is None or is_url(self.base_url),
            "base_url",
            "an http:// or https:// URL",
            self.base_url,
        )
        is_count = calls is None or (type(calls) is int and calls > 0)
        expect(is_count, "resident_after_calls", "a whole number above 0", calls)
