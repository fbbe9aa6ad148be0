"""Which version runs a call that names the one its model was shown."""

import time

from toolcrib.api.host import Catalog
from toolcrib.tools.definitions.tool import ToolVersion

GRACE_SECONDS = 600
"""Long enough for a model's turn. Without an end, any caller could undo a rollback by naming a version."""


class Shown:
    """The versions that this server serves, and those that it served until lately."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._served: dict[str, str] = {}
        self._retired: dict[tuple[str, str], float] = {}
        catalog.subscribe(self._note)

    def find(self, name: str, version: str) -> ToolVersion | str:
        """What to call: the name itself where no version stands in the way."""
        served = self._catalog.serving.get(name)
        if served is None or served.version == version:
            return served or name
        tool = self._catalog.registered(name, version)
        retired_at = self._retired.get((name, version))
        if tool and retired_at is not None and time.monotonic() < retired_at + GRACE_SECONDS:
            return tool
        # With no handler it is `unavailable`, on record, while a retry still gets its earlier result.
        absent = ToolVersion(served.spec.definition, None, served.spec.options)
        absent.version = version if tool else "?"  # Or a caller's words would outlast erasure.
        return absent

    def _note(self, name: str, tool: ToolVersion | None) -> None:
        before = self._served.pop(name, None)
        if tool:
            self._served[name] = tool.version
        if before is not None and before != self._served.get(name):
            self._retired[name, before] = time.monotonic()
