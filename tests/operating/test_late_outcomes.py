"""A record keeps what its caller was told beside how the call really ended."""

import asyncio
import threading
from contextlib import suppress

import pytest

from tests.support import eventually
from toolcrib import Policy, ToolcribError, ToolRegistry


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({}, "unknown"),
        ({"idempotent": True}, "timeout"),
        ({"risk": "medium"}, "unknown"),
        ({"risk": "medium", "idempotent": True}, "timeout"),
    ],
    ids=str,
)
def test_a_call_that_finishes_late_is_counted_and_found_by_what_its_caller_got(store, options, told):
    release = threading.Event()
    with ToolRegistry(store, policy=Policy(threshold="high")) as registry:
        registry.register(lambda: release.wait(30) and "paid", name="pay", timeout_seconds=0.05, **options)
        got = registry.execute("pay")
        assert len(registry.audit.query(status="unsettled")) == (told == "unknown")
        release.set()
        eventually(lambda: registry.audit.get(got.id).status == "ok")

        [record] = registry.audit.query(status=told)
        assert (record.text, registry.result(got.id).value) == ("paid", "paid")
        assert (record.told.status, record.told.text, record.told.reason) == (told, got.text, got.reason)
        assert registry.audit.count() == registry.audit.count(status=told) == {told: 1}
        assert registry.audit.query(status="ok") == registry.audit.query(status="unsettled") == []
        registry.audit.erase("anonymous")
        assert registry.audit.get(got.id).told.status == told and registry.audit.verify() == []


def test_a_settled_call_keeps_what_was_told_and_counts_as_it_was_found(registry):
    @registry.tool(timeout_seconds=0.01)
    async def hang():
        await asyncio.sleep(30)

    got = registry.execute("hang")

    def settle():
        with suppress(ToolcribError):  # Its handler is still being cancelled.
            return registry.settle(got.id, "ok").status == "ok"

    eventually(settle)
    [record] = registry.audit.query(status="ok")
    assert (record.told.status, record.told.text) == ("unknown", got.text)
    assert registry.audit.query(status="unknown") == []


def test_an_erased_call_that_is_unknown_still_warns_against_repeating_it(registry):
    @registry.tool(timeout_seconds=0.01)
    async def hang():
        await asyncio.sleep(30)

    registry.execute("hang", idempotency_key="k")
    registry.audit.erase("anonymous")
    assert "may have had its effect" in registry.execute("hang", idempotency_key="k").text
