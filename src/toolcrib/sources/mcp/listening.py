"""An MCP server's notices: that a list has changed, or a resource that one of our clients watches."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import anyio
import mcp_types as types
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY, ResourceUpdated
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.sources.mcp.requester import Requester

_FIRST_PAUSE_SECONDS = 0.1
_LIST_NOTICES = (
    types.ToolListChangedNotification,
    types.ResourceListChangedNotification,
    types.PromptListChangedNotification,
)

Watcher = Callable[[], object]


class Listener:
    """Outlives connections, and subscribes again on each. Used only on the source's loop."""

    def __init__(self, on_list_change: Callable[[], None], longest_pause_seconds: float) -> None:
        self._on_list_change = on_list_change
        self._longest_pause = longest_pause_seconds
        self._watchers: dict[str, set[Watcher]] = {}
        self._wanted_changed = asyncio.Event()

    async def watch(self, uri: str, watcher: Watcher) -> None:
        if uri not in self._watchers:
            self._wanted_changed.set()
        self._watchers.setdefault(uri, set()).add(watcher)

    async def unwatch(self, uri: str, watcher: Watcher) -> None:
        self._watchers.get(uri, set()).discard(watcher)
        if self._watchers.get(uri) == set():
            del self._watchers[uri]
            self._wanted_changed.set()

    async def on_message(self, message: object) -> None:
        """In the older protocol, notices come unasked."""
        if isinstance(message, _LIST_NOTICES):
            self._on_list_change()
        elif isinstance(message, types.ResourceUpdatedNotification) and not (
            message.params.meta and SUBSCRIPTION_ID_META_KEY in message.params.meta
        ):
            self._updated(message.params.uri)

    async def run(self, client: Client, requester: Requester) -> None:
        """For as long as the connection lasts."""
        if client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            await self._keep_subscribed(requester)
        while True:  # A stream's resources are fixed when it opens.
            self._wanted_changed.clear()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client, list(self._watchers))
                await self._wanted_changed.wait()
                tasks.cancel_scope.cancel()

    async def _keep_subscribed(self, requester: Requester) -> None:
        subscribed: set[str] = set()
        while True:
            self._wanted_changed.clear()
            wanted = set(self._watchers)
            for uri in wanted ^ subscribed:
                method = "resources/subscribe" if uri in wanted else "resources/unsubscribe"
                with suppress(MCPError), anyio.move_on_after(self._longest_pause):
                    await requester.through_sdk(method, {"uri": uri})
            subscribed = wanted
            await self._wanted_changed.wait()

    async def _listen(self, client: Client, uris: list[str]) -> None:
        has = client.server_capabilities
        tools, prompts, resources = (
            bool(each and each.list_changed) for each in (has.tools, has.prompts, has.resources)
        )
        pause = _FIRST_PAUSE_SECONDS
        while tools or prompts or resources or uris:
            opened = anyio.current_time()
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(
                    tools_list_changed=tools,
                    prompts_list_changed=prompts,
                    resources_list_changed=resources,
                    resource_subscriptions=uris,
                ) as notices:
                    self._on_list_change()  # For what changed while nobody listened.
                    try:
                        async for notice in notices:
                            if isinstance(notice, ResourceUpdated):
                                self._updated(notice.uri)
                            else:
                                self._on_list_change()
                    finally:
                        self._on_list_change()
            lasted = anyio.current_time() - opened > self._longest_pause
            pause = _FIRST_PAUSE_SECONDS if lasted else min(2 * pause, self._longest_pause)
            await asyncio.sleep(pause)

    def _updated(self, uri: str) -> None:
        for watcher in self._watchers.get(uri, ()):
            watcher()
