"""What every upstream has in common: a task that keeps it connected, and a way onto that task's loop."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from concurrent import futures
from typing import TYPE_CHECKING, Any

import anyio
from pydantic import ValidationError

from toolcrib.base.calls import Context
from toolcrib.base.errors import (
    ConnectionLostError,
    NotReachedError,
    ToolError,
    UpstreamError,
    log,
    needs_extra,
)
from toolcrib.base.parts import Relayed, RelayedError
from toolcrib.base.questions import UnansweredError
from toolcrib.base.threads import ForkAware
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.imported_tools import CONTEXT, ImportedTools, UpstreamTool
from toolcrib.sources.settings import Settings
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.sources.oauth.client import OAuthClient

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5
_CLOSING_SECONDS = 10
_RETIRING_SECONDS = 2  # A call that began before a reload may still be on its way here, through the store.
_FAULT_CHARS = 2000  # A whole error page would hide what follows it: whether the call may be repeated.


class Upstream(ForkAware, ABC):
    """One source. Its connection lives on the registry's loop, whichever loop a call comes from."""

    def __init__(self, runtime: Runtime, name: str, settings: Settings) -> None:
        self._keeper: futures.Future[None] | None = None
        super().__init__()
        self.name = name
        self.problem: str | None = "it has not answered yet"
        self._settings = settings
        self._health_seconds = runtime.limits.health_interval_seconds
        self.oauth = _oauth_client(runtime, name, settings) if "auth" in settings.own else None
        self.logins = self.oauth.logins if self.oauth else None
        """Set if each caller reaches it as themselves."""
        self._refusal = self.logins.refusal if self.logins else None
        self._imported = ImportedTools(name, runtime, settings, self._refusal)
        self._runtime = runtime
        self._offered: tuple[list[UpstreamTool], Mapping[str, str]] = [], {}
        self._is_serving = not settings.standby
        self._under_way: set[object] = set()
        self._loop = runtime.threads.loop
        self._settled = threading.Event()
        self._deadline = time.monotonic() + settings.connect_timeout_seconds
        self._closed = False
        self._scope: anyio.CancelScope | None = None

    def _reset(self) -> None:
        self._is_inherited = self._keeper is not None
        self.lock = threading.RLock()
        """Held while its tools change."""

    @property
    def tools(self) -> list[ToolVersion]:
        return self._imported.tools

    @property
    def has_ended(self) -> bool:
        return self._keeper is not None and self._keeper.done()

    @property
    def tried(self) -> bool:
        return self._settled.is_set() or time.monotonic() >= self._deadline

    @property
    def may_have_more(self) -> bool:
        return self.problem is not None

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "problem": self.problem,
            "tools": len(self._imported),
            "skipped": self._imported.skipped,
        }

    def start(self) -> None:
        self._settings.secrets.guard_logs()
        self._keeper = self._loop.submit(self._keep())

    def draft(self, settings: Settings, taken: Container[str]) -> ImportedTools:
        """Its tools as other options would make them. Hold `lock` from here to `adopt`."""
        draft = ImportedTools(self.name, self._runtime, settings, self._refusal)
        draft.build(self._offered[0], self._handler, self._offered[1], taken)
        return draft

    def adopt(self, draft: ImportedTools) -> None:
        """Once the catalog has the draft's tools: keep those in step from now on."""
        draft.adopt()
        self._imported, self._is_serving = draft, True
        draft.set_problem(self.problem)

    def retire(self) -> None:
        """Leave the catalog alone, and close once the calls under way have ended."""
        self._is_serving = False
        self._loop.submit(self._stop_when_idle())

    def wait(self) -> None:
        """Return once it has given its tools or failed, or `connect_timeout_seconds` after it was made."""
        self._settled.wait(self._deadline - time.monotonic())

    def close(self) -> None:
        if self._keeper and not (self.has_ended or self._is_inherited):
            self._closed = True
            self._loop.submit(self._stop())
            if not self._loop.is_current:
                futures.wait([self._keeper], _CLOSING_SECONDS)

    @abstractmethod
    async def _serve(self) -> None:
        """Connect, call `_offer` and `_report(None)`, and return or raise when that no longer holds."""

    @abstractmethod
    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        """Run one of its tools, on the registry's loop."""

    def _offer(self, offers: Iterable[UpstreamTool], unreadable: Mapping[str, str]) -> None:
        with self.lock:
            self._offered = list(offers), unreadable
            if self._is_serving:
                self._imported.update(self._offered[0], self._handler, unreadable)

    def _report(self, problem: str | None) -> None:
        problem = problem and self._settings.secrets.mask(problem)[:_FAULT_CHARS]
        if problem and problem != self.problem and self._is_serving and not self._closed:
            log.warning("Source %r is out of service: %s", self.name, problem)
        elif self.problem and not problem and self._settled.is_set():
            log.info("Source %r is in service", self.name)
        self.problem = problem
        if self._is_serving:
            self._imported.set_problem(problem)
        self._settled.set()

    def _handler(self, name: str) -> Callable[..., Awaitable[Any]]:
        mask = self._settings.secrets.mask

        async def handle(**arguments: Any) -> Any:
            if self._is_inherited:
                raise NotReachedError(f"{self.name} was connected before a fork; make the registry after it")
            if self._closed:
                raise NotReachedError(f"the connection to {self.name} is closed")
            work = self._call(name, arguments, arguments.pop(CONTEXT))
            self._under_way.add(work)
            try:
                if self._loop.is_current:
                    return mask(await work)
                return mask(await asyncio.wrap_future(self._loop.submit(work)))
            # New exceptions without their causes, whose text may hold a URL with a credential.
            except RelayedError as error:
                had_no_effect = self._settings.own.get("errors_have_no_effect", False)
                raise RelayedError(mask(Relayed(error.parts)).parts, had_no_effect=had_no_effect) from None
            except UnansweredError as error:
                raise UnansweredError(error.reason) from None
            except ToolError as error:
                raise type(error)(mask(str(error)), status=error.status) from None
            except (NotReachedError, ConnectionLostError, UpstreamError) as error:
                masked = type(error)(mask(str(error))[:_FAULT_CHARS])
                masked.reason = error.reason
                raise masked from None
            finally:
                self._under_way.discard(work)

        return self.oauth.guarded(handle) if self.oauth else handle

    async def _keep(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        with anyio.CancelScope() as self._scope:
            while not self._closed:
                started = time.monotonic()
                try:
                    await self._serve()
                except Exception as error:  # noqa: BLE001 - whatever it was, it is reported and tried again
                    self._report(self._explain(error))
                if time.monotonic() - started > 2 * _LONGEST_PAUSE_SECONDS:
                    pause = _FIRST_PAUSE_SECONDS
                await asyncio.sleep(min(pause, self._health_seconds))
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        self._settings.secrets.release_logs()

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(_RETIRING_SECONDS)
        while self._under_way and not self._closed:
            await asyncio.sleep(0.1)
        self._closed = True
        await self._stop()

    async def _stop(self) -> None:
        if self._scope:
            self._scope.cancel()  # Unlike a task's cancellation, this lets the SDK end its process.

    def _explain(self, error: BaseException) -> str:
        if isinstance(error := first_error(error), TimeoutError):
            return "it did not answer in time"
        if isinstance(error, ValidationError):  # Its text quotes the input, cut where it may halve a secret.
            fault = error.errors()[0]
            return f"its answer is malformed at {'.'.join(map(str, fault['loc']))}: {fault['msg']}"
        return str(error) or type(error).__name__


def first_error(error: BaseException) -> BaseException:
    """Task groups wrap what their tasks raise."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _oauth_client(runtime: Runtime, name: str, settings: Settings) -> "OAuthClient":
    with needs_extra("mcp"):
        from toolcrib.sources.oauth.client import OAuthClient
    return OAuthClient(runtime, name, settings)
