"""Faults to inject and work to count, which no public name can reach."""

from toolcrib import StoreError
from toolcrib.engine.call.rates import LocalRates
from toolcrib.store.versions import Versions
from toolcrib.tools.definitions.options import Rate


def fail_once_to_read_versions(monkeypatch):
    def fail(*_):
        monkeypatch.undo()
        raise StoreError("down")

    monkeypatch.setattr(Versions, "history", fail)


def store_of(registry):
    return registry._runtime.store


def stop_upkeep(registry):
    """To others it then looks like a process that has died."""
    registry._runtime.threads.ticker.stop()


def interrupt_running_calls(registry):
    """As `close` would, without its 5 s of grace."""
    registry._runtime.queue.workers = 0
    registry._runtime.ledger.close()


def rate_limiter(calls):
    """`wait(caller)`, in seconds. Through a registry, its memory could not be told from the record's."""
    rates, rate = LocalRates(), Rate(calls, 86400)
    return lambda caller: rates.take("tool", caller, rate)
