"""SIGHUP, which tells a long-lived command to read its config again."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolcrib.api.host import Runtime
from toolcrib.base.errors import ToolcribError


@contextmanager
def reloading_on_hangup(runtime: Runtime) -> Iterator[None]:
    """With no config to read, the signal keeps its usual meaning. Windows has no such signal."""
    if not (
        runtime.loader and hasattr(signal, "SIGHUP") and threading.current_thread() is threading.main_thread()
    ):
        yield
        return

    def reload() -> None:
        with suppress(ToolcribError):  # It is in the log and on record.
            runtime.reload("SIGHUP")

    before = signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reload, daemon=True).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)
