"""From `Context.progress`, which any thread may call and which never blocks, to notifications."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from toolcrib.base.calls import Progress
from toolcrib.server.mcp.client import Request

_BACKLOG = 100
"""A handler that reports faster than its client reads loses the oldest reports."""


@asynccontextmanager
async def relayed(request: Request) -> AsyncIterator[Progress]:
    """Every report is sent before the block ends, since none may follow the result."""
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()
    reports: deque[tuple[float, float | None, str | None]] = deque(maxlen=_BACKLOG)
    furthest, is_open, is_woken = -math.inf, True, False

    def report(done: float, total: float | None, message: str | None) -> None:
        nonlocal furthest, is_woken
        if not (is_open and furthest < done < math.inf):  # The protocol wants it to grow.
            return
        furthest = done
        known_total = float(total) if total is not None and math.isfinite(total) else None
        text = str(message)[:500].encode(errors="replace").decode() if message else None
        reports.append((float(done), known_total, text))
        if not is_woken:
            is_woken = True
            loop.call_soon_threadsafe(arrived.set)

    async def send() -> None:
        nonlocal is_woken
        while is_open or reports:
            await arrived.wait()
            arrived.clear()
            is_woken = False
            while reports:
                await request.session.report_progress(*reports.popleft())

    sending = asyncio.create_task(send())
    try:
        yield report
        is_open = False
        arrived.set()
        await sending
    finally:
        is_open = False
        sending.cancel()
