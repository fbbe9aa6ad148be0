"""What the store's tests cannot reach from outside: its limits, its faults, and the console's tables."""

import threading

from toolcrib.api.registry import runtime_of
from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.base.errors import ConnectionLostError
from toolcrib.engine import flow
from toolcrib.store.identity.accounts import Accounts
from toolcrib.store.identity.factors import Challenges, Factor, Factors
from toolcrib.store.log.counts import CallFilter, find_calls
from toolcrib.store.log.names import NameMatch

__all__ = ["LEASE_SECONDS", "ConnectionLostError", "Factor"]


def database_of(registry):
    return runtime_of(registry).store.database


def accounts_of(registry):
    return Accounts(database_of(registry))


def factors_of(registry):
    return Factors(database_of(registry))


def challenges_of(registry):
    return Challenges(database_of(registry))


def callers_matching(registry, part):
    """As the console searches."""
    wanted = CallFilter(principal=NameMatch(part, is_part=True))
    return [each.principal for each in find_calls(database_of(registry), wanted, 10)]


def stop_periodic_work(registry):
    runtime_of(registry).threads.ticker.stop()


def watch_for_waiting(monkeypatch):
    """An event that is set once a call waits for another that relies on the same lookup."""
    is_waiting, wait = threading.Event(), flow.Decider._wait
    monkeypatch.setattr(flow.Decider, "_wait", lambda *given: is_waiting.set() or wait(*given))
    return is_waiting


def shorten_waiting(monkeypatch, seconds):
    monkeypatch.setattr(flow, "WAIT_SECONDS", seconds)
