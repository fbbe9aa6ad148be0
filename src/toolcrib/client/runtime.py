"""What stands in a remote registry where `Runtime` stands in a local one: the door of its tool sets."""

from functools import cached_property

from toolcrib.arguments.checking import Checker
from toolcrib.arguments.refusals import InvalidArguments
from toolcrib.calls import Principal, Progress, Result, Status
from toolcrib.catalog.catalog import near_names
from toolcrib.client.calls import RemoteCalls
from toolcrib.client.catalog import RemoteCatalog
from toolcrib.client.connection import Connection
from toolcrib.definitions.definition import Handler
from toolcrib.definitions.options import Options
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import AsyncDriver, BlockingDriver, Driver, Work
from toolcrib.execution.results import RESULT_TOOL
from toolcrib.lifecycle.result_tool import DEFINITION
from toolcrib.limits import Limits
from toolcrib.serialization import to_text
from toolcrib.store import open_database
from toolcrib.store.database import Database
from toolcrib.store.runs import Expiry
from toolcrib.threads import LoopThread, Ticker


class RemoteRuntime:
    def __init__(self, connection: Connection, catalog: RemoteCatalog) -> None:
        self.connection = connection
        self.calls = RemoteCalls(connection, catalog)
        self.limits = Limits()
        self.loop = LoopThread()
        self.blocking = BlockingDriver(self.loop)
        self.awaiting = AsyncDriver()
        self.ticker = Ticker()
        self.result_tool = Tool(DEFINITION, None, Options(version="1", idempotent=True))

    @cached_property
    def database(self) -> Database:
        """For an agent's paused runs, which therefore last only as long as this process."""
        database = open_database(None)
        self.ticker.jobs.append(Expiry(database))
        return database

    async def call(
        self,
        tool: Tool | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Result:
        if isinstance(tool, Tool) and tool._handler:
            return await driver.call(self._search, tool, tool._handler, arguments)
        result = await self.calls.send(tool, arguments, principal, driver, key)
        if isinstance(tool, Tool) and f'{RESULT_TOOL} with {{"id": "{result.id}"' in result.text[-200:]:
            tool._shared.has_cut_results = True
        return result

    def refuse(
        self, tool: Tool, arguments: object, principal: Principal, driver: Driver, why: str
    ) -> Work[Result]:
        return self.calls.report(tool, Result(Status.INVALID, why), principal, driver)

    def not_found(
        self, name: str, arguments: object, principal: Principal, driver: Driver, offered: list[str]
    ) -> Work[Result]:
        text = f"There is no tool {name[:200]!r}.{near_names(name[:200], offered)}"
        return self.calls.report(name, Result(Status.NOT_FOUND, text), principal, driver)

    def wait(self, id: str, principal: Principal, driver: Driver, seconds: float | None) -> Work[Result]:
        return self.calls.wait(id, principal, driver, seconds)

    def close(self) -> None:
        self.connection.close()
        self.ticker.stop()
        self.loop.close()
        if "database" in vars(self):
            self.database.close()

    def _search(self, tool: Tool, handler: Handler, arguments: object) -> Result:
        """`search_tools` is the one tool with a handler on this side. It reads only its own tool set."""
        try:
            values, _, repairs = Checker(tool._definition, self.limits, None).check(arguments)
        except InvalidArguments as refusal:
            return Result(Status.INVALID, str(refusal))
        found = handler.function(**values)
        return Result(Status.OK, to_text(found), found, repairs=repairs)
