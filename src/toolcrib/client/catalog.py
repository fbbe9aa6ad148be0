"""The server's tools as last seen, in memory and on disk."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from toolcrib.base.calls import ANONYMOUS, Principal, identity
from toolcrib.base.errors import ConnectionLostError, NotReachedError, ToolcribError, log
from toolcrib.base.text import read_text
from toolcrib.client.connection import Connection, OldServerError, RefusedError, is_from_0_1
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.selection.ranking import Ranking
from toolcrib.tools.definitions.definition import Definition
from toolcrib.tools.definitions.options import OPTIONS, read_options
from toolcrib.tools.definitions.tool import Stats, ToolVersion

Json = dict[str, Any]
UNREACHABLE = (NotReachedError, ConnectionLostError)

_FRESH_SECONDS = 1
_LISTING_SECONDS = 5
_MOST_LISTINGS = 64
_FORMAT = 1
_FLAGS = ("is_personal", "reads_user_messages")


@dataclass(slots=True)
class Listing:
    """The tools of one set of roles, or of one caller."""

    principal: Principal
    tools: dict[str, ToolVersion] = field(default_factory=dict)
    scenes: Scenes = field(default_factory=Scenes)
    ranking: Ranking | None = None
    """None until the list has been had, from the server or from disk."""
    etag: str = ""
    fresh_until: float = 0
    is_personal: bool = False
    """The policy hides tools by more than roles."""
    reads_user_messages: bool = False


class RemoteCatalog:
    def __init__(self, connection: Connection, api_key: str | None, cache: Path | None) -> None:
        self.problem: str | None = None
        """Why the server could not be asked, when it last could not."""
        self._connection = connection
        self._owner = [connection.url, api_key]
        self._file = cache / "toolcrib-catalog.json" if cache and cache.is_dir() else cache
        self._lock = threading.RLock()
        self._listings: dict[str, Listing] = {}
        self._tools: dict[str, ToolVersion] = {}
        self._sources: dict[str, Json] = {}

    def served(self) -> dict[str, ToolVersion]:
        """The latest version seen of each tool, whoever it was listed for."""
        for listing in list(self._listings.values()):
            with suppress(ToolcribError):
                self.listing(listing.principal)
        return self._tools

    def known(self, name: str) -> ToolVersion | None:
        """As `served`, without asking the server."""
        return self._tools.get(name)

    def data(self, name: str) -> Json:
        """What the server last said of a tool in a list."""
        return self._sources.get(name, {})

    def listing(self, principal: Principal) -> Listing:
        """At most a second old while the server answers. Raises if it does not, and nothing was kept."""
        roles = None if principal == ANONYMOUS else sorted(principal.roles)
        listing = self._listing(principal, roles)
        if listing.is_personal and roles is not None:
            return self._listing(principal, [roles, identity(principal), repr(dict(principal.attributes))])
        return listing

    def _listing(self, principal: Principal, audience: object) -> Listing:
        # Nothing of the key can be read from this.
        name = sha256(json.dumps([*self._owner, audience]).encode()).hexdigest()
        with self._lock:
            listing = self._listings.get(name) or self._open(name, principal)
            if (began := time.monotonic()) >= listing.fresh_until:
                try:
                    self._refresh(name, listing)
                except (RefusedError, OldServerError):
                    del self._listings[name]
                    self._save(name, None)
                    raise
                except UNREACHABLE as error:
                    self.note(error)
                # A server that hangs must not cost every listing its whole timeout.
                waited = time.monotonic() - began if self.problem else 0
                listing.fresh_until = time.monotonic() + max(_FRESH_SECONDS, 3 * waited)
        if listing.ranking is None:
            raise ToolcribError(f"{self.problem or 'The server gave no list'}, and its tools are not cached.")
        return listing

    def note(self, error: Exception | None) -> None:
        """How the latest request went."""
        if error and not self.problem:
            log.warning("%s. Tool lists come from the cache, and may be stale.", error)
        elif self.problem and not error:
            log.info("%s answers again.", self._connection.url)
            self.expire()
        self.problem = str(error) if error else None

    def expire(self) -> None:
        for listing in list(self._listings.values()):
            listing.fresh_until = 0

    def tool(self, data: Json) -> ToolVersion:
        """The same object for the same data, since it remembers whether its results get cut."""
        with self._lock:
            if self._sources.get(name := data["name"]) != data:
                self._tools[name], self._sources[name] = tool_of(data), data
            return self._tools[name]

    def _open(self, name: str, principal: Principal) -> Listing:
        if len(self._listings) >= _MOST_LISTINGS:
            del self._listings[next(iter(self._listings))]
        listing = self._listings[name] = Listing(principal)
        with suppress(ToolcribError, LookupError, TypeError, ValueError, AttributeError):  # None, or damaged.
            if not is_from_0_1(kept := self._load()[name]):  # That would not say which arguments are secret.
                self._fill(listing, kept)
        return listing

    def _refresh(self, name: str, listing: Listing) -> None:
        def fetch(query: Json, etag: str = "") -> tuple[Json | None, str]:
            return self._connection.ask(
                "GET",
                "tools",
                listing.principal,
                query={"limit": 1000, **query},
                headers={"if-none-match": etag} if etag else None,
                seconds=min(_LISTING_SECONDS, self._connection.timeout_seconds),
            )

        whole = _all_pages(fetch, listing.etag)
        self.note(None)
        if whole is not None:
            self._fill(listing, whole)
            self._save(name, whole)

    def _fill(self, listing: Listing, whole: Json) -> None:
        tools, scenes = {data["name"]: self.tool(data) for data in whole["tools"]}, Scenes()
        scenes.groups = dict(whole["groups"])
        scenes.scenes = {name: tuple(groups) for name, groups in whole["scenes"].items()}
        listing.etag, listing.tools, listing.scenes = whole["etag"], tools, scenes
        listing.is_personal, listing.reads_user_messages = (bool(whole.get(each)) for each in _FLAGS)
        listing.ranking = Ranking.of(tools.values())

    def _load(self) -> Json:
        with suppress(ToolcribError, OSError, LookupError, TypeError, ValueError):
            if self._file and (kept := json.loads(read_text(self._file)))["format"] == _FORMAT:
                return dict(kept["listings"])
        return {}

    def _save(self, name: str, whole: Json | None) -> None:
        if self._file is None:
            return
        listings = [(other, kept) for other, kept in self._load().items() if other != name]
        listings += [(name, whole)] if whole else []
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self._file.parent, prefix=f".{self._file.name}.")
            try:
                with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                    json.dump({"format": _FORMAT, "listings": dict(listings[-_MOST_LISTINGS:])}, file)
                Path(draft).replace(self._file)  # A reader sees the old file or the new, never half of one.
            finally:
                Path(draft).unlink(missing_ok=True)
        except OSError as error:
            log.warning("The tool list cannot be cached in %s: %s", self._file, error)


def tool_of(data: Json) -> ToolVersion:
    """The reverse of `tool_data`, with no handler."""
    given = {key: data[key] for key in data.keys() & OPTIONS.keys()}
    for key, default in (("risk", "low"), ("idempotent", False)):  # Nobody may have stated these.
        if given.get(key) == default:
            del given[key]
    options = read_options(data["name"], given | {"group": data["groups"]})
    tool = ToolVersion(Definition(data["name"], data["description"], data["parameters"], ""), None, options)
    tool.created_at = datetime.fromisoformat(data["created_at"]).timestamp()
    tool.shared.enabled, tool.shared.stats = data["enabled"], Stats(**data.get("stats", {}))
    return tool


def _all_pages(fetch: Callable[..., tuple[Json | None, str]], known: str) -> Json | None:
    """None if the list still has the ETag `known`."""
    first, etag = fetch({}, known)
    if first is None:
        return None
    if "digest" not in first:
        raise NotReachedError("The reply is not a toolcrib server's list of tools")
    page, tools = first, list(first["tools"])
    while cursor := page["next_cursor"]:
        try:
            page = fetch({"cursor": cursor})[0] or {}
        except RefusedError as error:
            if error.status == 409:
                raise NotReachedError("The list of tools changed while it was being read") from error
            raise
        tools += page["tools"]
        if page["digest"] != first["digest"]:  # It changed meanwhile, so the next look must read it again.
            etag = ""
    return {"etag": etag, "tools": tools} | {key: first.get(key) for key in ("groups", "scenes", *_FLAGS)}
