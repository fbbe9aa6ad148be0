"""How a registry ranks its tools."""

import re
from dataclasses import dataclass, field
from os import PathLike
from typing import Annotated, Any

from toolcrib.base.checks import Url
from toolcrib.base.validation import Count, Flag, Must, check_fields

_Embeddings = Annotated[
    bool | str | PathLike[str],
    Must("true, a hub id, a folder or 'openai:MODEL'", lambda name: name not in ("", "openai:"), quote=True),
]
_Chooser = Annotated[
    str,
    Must(
        "like 'openai:MODEL' (base_url names any compatible endpoint)",
        re.compile("openai:.").match,
        quote=True,
    ),
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """How `select` and `search_tools` rank tools. By default, they compare words.

    Give it as `ToolRegistry(selection=...)`, or as `[selection]` in the config. A wrong value raises
    `ToolcribError` at once. Models are loaded at the first query, which raises it if one cannot be.
    """

    embeddings: _Embeddings = False
    """Rank by meaning too: True for the default model, a hub id, a folder, or `"openai:MODEL"`."""
    chooser: _Chooser | None = None
    """A model that picks groups from their descriptions before ranking, as `"openai:MODEL"`."""
    base_url: Url | None = None
    """The OpenAI-compatible endpoint of `openai:` models. By default, the SDK's own variables decide."""
    api_key: Any = field(default=None, repr=False)
    """The key for that endpoint. `OPENAI_API_KEY` is used only if `base_url` is not set either."""
    resident_after_calls: Count | None = None
    """A tool that this process has called so often becomes resident. The five most called are kept."""
    learn: Flag = False
    """Rank by what each tool has been used for, too. What is learnt is kept in the store."""

    def __post_init__(self) -> None:
        check_fields(Selection, self)
