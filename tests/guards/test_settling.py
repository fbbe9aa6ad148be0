"""A call is not settled while its handler may yet take effect, and no settlement hides a later outcome."""

import asyncio
import threading

import pytest

from tests.store.by_hand import editor
from tests.support import eventually
from toolcrib import Policy, ToolcribError, ToolRegistry


@pytest.fixture(params=["low", "high"])
def slow(request, store):
    """A payment that has outlived its timeout, and a second process on the same store."""
    go = threading.Event()
    with ToolRegistry(store, policy=Policy(threshold="never")) as here, ToolRegistry(store) as elsewhere:
        here.register(lambda: go.wait(30) and "paid", name="pay", risk=request.param, timeout_seconds=0.2)
        id = eventually(lambda: (result := here.execute("pay")).status == "unknown" and result.id)
        eventually(lambda: elsewhere.result(id).status == "unknown")
        yield here, elsewhere, id, go
        go.set()


def test_no_process_settles_a_call_whose_handler_still_runs(slow):
    here, elsewhere, id, go = slow
    for registry in (here, elsewhere):
        with pytest.raises(ToolcribError, match="still running"):
            registry.settle(id, "error")
    go.set()
    eventually(lambda: elsewhere.result(id).value == "paid")


def test_a_late_outcome_that_contradicts_a_settlement_is_recorded_beside_it(slow, store):
    here, elsewhere, id, go = slow
    with editor(store) as sql:  # As when `here` has lost the store.
        sql("DELETE FROM toolcrib_late_handlers")
    elsewhere.settle(id, "error", note="银行未收到")
    go.set()
    record = eventually(lambda: (found := elsewhere.audit.get(id)).status == "ok" and found)
    assert "settled as error" in record.detail and "银行未收到" in record.detail
    assert {"settled", "settlement contradicted"} <= {event.kind for event in here.audit.events(call_id=id)}


def test_no_process_settles_a_cancelled_call_until_its_handler_has_stopped(store):
    go = threading.Event()
    with ToolRegistry(store) as here, ToolRegistry(store) as elsewhere:
        here.register(lambda: go.wait(30) and "paid", name="pay", background=True)
        id = here.execute("pay").id
        eventually(lambda: here.result(id).reason.code == "running_in_background")
        assert elsewhere.cancel(id).status == "unknown"
        with pytest.raises(ToolcribError, match="still running"):
            elsewhere.settle(id, "error")
        go.set()
        eventually(lambda: elsewhere.result(id).value == "paid")


def test_an_async_handler_that_was_stopped_can_be_settled_at_once(registry):
    @registry.tool(timeout_seconds=0.05)
    async def pay():
        await asyncio.sleep(30)

    assert registry.settle(registry.execute("pay").id, "error").reason.code == "settled_error"
