"""Calls that a test holds open inside their handlers."""

import threading
from concurrent.futures import Future
from contextvars import ContextVar

from tests.support import PATIENCE_SECONDS

_current = ContextVar("held", default=None)


def gate():
    """For handlers. It stops a call that was made through `Held`, and no other."""
    if held := _current.get():
        held.is_inside = True
        held._arrived.set()
        assert held._released.wait(10 * PATIENCE_SECONDS)


class Held:
    """`function(*arguments)` in a thread, as far as its handler's `gate()`, or its end if it is refused."""

    def __init__(self, function, *arguments):
        self.is_inside = False
        self._arrived, self._released, self._result = threading.Event(), threading.Event(), Future()
        threading.Thread(target=self._run, args=(function, arguments), daemon=True).start()
        assert self._arrived.wait(PATIENCE_SECONDS)

    def _run(self, function, arguments):
        _current.set(self)
        try:
            self._result.set_result(function(*arguments))
        except BaseException as error:  # noqa: BLE001 - `finish` raises it
            self._result.set_exception(error)
        self._arrived.set()

    def finish(self):
        self._released.set()
        return self._result.result(PATIENCE_SECONDS)

    def __enter__(self):
        assert self.is_inside, self.finish()
        return self

    def __exit__(self, *_):
        self.result = self.finish()
