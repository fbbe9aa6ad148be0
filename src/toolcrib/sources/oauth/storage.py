"""Our store, as the SDK's. The SDK builds its lock on it, which makes racing replicas refresh once."""

from mcp.client.oauth import StoreKey

from toolcrib.base.drivers import Driver
from toolcrib.store.identity.connections import Connections, Slot


def slot_of(key: StoreKey, owner: str = "") -> Slot:
    return Slot(str(key), key.context.user_id if key.context else owner, key.kind)


class Storage:
    def __init__(self, connections: Connections, driver: Driver, owner: str = "") -> None:
        """`owner` is for a login that is under way, whose key names nobody."""
        self._connections = connections
        self._driver = driver
        self._owner = owner

    async def get(self, key: StoreKey, /) -> str | None:
        return await self._driver.call(self._connections.get, slot_of(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._driver.call(
            self._connections.swap, slot_of(key, self._owner), expected, value, ttl
        )
