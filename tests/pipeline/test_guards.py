import asyncio
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from tests.support import eventually
from toolcrib import Context, Principal, ToolcribError, ToolError, ToolRegistry

ANN = Principal("ann", roles=["support"])
BO = Principal("bo", roles=["support"])


def test_denied_call_never_runs_the_tool(registry, execute):
    ran = []
    registry.register(lambda: ran.append(1), name="refund", roles=["support", "admin"])
    for stranger in (None, Principal("eve", roles=["guest"])):
        assert execute(registry, "refund", "{}", principal=stranger).status == "denied"
    assert ran == []
    assert execute(registry, "refund", "{}", principal=ANN).status == "ok"
    assert [record.status for record in registry.audit.query()] == ["ok", "denied", "denied"]


def test_near_names_are_only_those_that_the_caller_may_see(registry, execute):
    registry.register(lambda: 1, name="query_order")
    registry.register(lambda: 1, name="query_orders_of_all", roles="admin")
    result = execute(registry, "query_orders", '{"password": "hunter2"}')
    assert result.status == "not_found"
    assert "'query_order'" in result.text
    assert "of_all" not in result.text
    assert "hunter2" not in repr(registry.audit.query())


@pytest.mark.parametrize("name", [None, 7, ["a"], "", "a\0\ud800" * 1000])
def test_any_name_gives_an_outcome_on_record(store, name):
    with ToolRegistry(store) as registry:
        assert registry.execute(name, "{}").status == "not_found"
    with ToolRegistry(store) as registry:
        assert len(registry.audit.query(status="not_found")) == 1


def test_rate_limit_is_for_each_caller_and_tool(registry, execute):
    for name in ("a", "b"):
        registry.register(lambda: 1, name=name, rate_limit="2/minute")
    statuses = [execute(registry, "a", principal=ANN).status for _ in range(3)]
    assert statuses == ["ok", "ok", "rate_limited"]
    assert "Try again in" in execute(registry, "a", principal=ANN).text
    assert execute(registry, "a", principal=BO).status == "ok"
    assert execute(registry, "b", principal=ANN).status == "ok"


def test_rate_limit_frees_up(registry):
    registry.register(lambda: 1, name="a", rate_limit="1/second")
    assert eventually(lambda: registry.execute("a").status == "rate_limited")
    assert eventually(lambda: registry.execute("a").status == "ok")


def test_limits_and_counts_hold_across_threads(tmp_path):
    with ToolRegistry(tmp_path / "a.db") as registry, ThreadPoolExecutor(8) as pool:
        registry.register(lambda: 1, name="a", rate_limit="3000/hour")
        statuses = list(pool.map(lambda _: registry.execute("a").status, range(8000)))
        stats = registry.get("a").stats
    assert (statuses.count("ok"), stats.calls, stats.refusals) == (3000, 3000, 5000)
    with ToolRegistry(tmp_path / "a.db") as registry:
        assert len({record.id for record in registry.audit.query(limit=10_000)}) == 8000


class Amount(BaseModel):
    cents: int


@pytest.mark.parametrize(
    ("raising", "status", "text"),
    [
        (lambda: ToolError("订单不存在"), "error", "订单不存在"),
        (lambda: ToolError("not yours", status="denied"), "denied", "not yours"),
        (lambda: PermissionError("members only"), "denied", "members only"),
        (lambda: Amount(cents="many"), "invalid", "cents"),
        (lambda: SystemExit(2), "error", "failed"),
    ],
)
def test_exceptions_become_outcomes(registry, execute, raising, status, text):
    @registry.tool
    def blocking():
        raise raising()

    @registry.tool
    async def awaiting():
        raise raising()

    for name in ("blocking", "awaiting"):
        result = execute(registry, name)
        assert result.status == status
        assert text in result.text


def test_other_exceptions_reach_the_record_and_the_log_but_not_the_model(registry, execute, caplog):
    @registry.tool
    def query():
        raise RuntimeError("db password is swordfish")

    with caplog.at_level(logging.ERROR, "toolcrib"):
        result = execute(registry, "query")
    assert result.status == "error"
    assert "swordfish" not in result.text
    assert "swordfish" in registry.audit.get(result.id).detail
    assert "swordfish" in caplog.text
    assert (registry.get("query").stats.calls, registry.get("query").stats.errors) == (1, 1)


def test_logging_is_silent_unless_configured():
    program = (
        "import toolcrib; r = toolcrib.ToolRegistry(); r.register(lambda: 1/0, name='a'); r.execute('a')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""


def test_context_tells_the_handler_who_calls(registry, execute):
    @registry.tool
    def whoami(context: Context):
        context.progress(1, 2)
        return [context.principal.id, context.call_id]

    result = execute(registry, "whoami", principal=ANN)
    assert result.value == ["ann", result.id]
    assert execute(registry, "whoami", {"context": "bo"}).status == "invalid"


def test_sync_handlers_stay_on_a_sync_callers_thread_and_off_the_loop_unless_inline(registry):
    registry.register(lambda: threading.get_ident(), name="plain")
    registry.register(lambda: threading.get_ident(), name="bound", inline=True)
    here = threading.get_ident()
    assert registry.execute("plain").value == here
    assert asyncio.run(registry.aexecute("plain")).value != here
    assert asyncio.run(registry.aexecute("bound")).value == here


def test_execute_works_inside_a_running_loop_and_inside_another_tool(registry):
    @registry.tool
    async def inner():
        await asyncio.sleep(0)
        return "inner"

    @registry.tool
    async def outer():
        return registry.execute("inner").value

    async def main():
        return registry.execute("outer").value

    assert asyncio.run(main()) == "inner"


def test_a_plain_wrapper_around_an_async_function_is_awaited(registry, execute):
    registry.register(lambda: asyncio.sleep(0, "slept"), name="nap")
    assert execute(registry, "nap").value == "slept"


def test_latency_is_counted(registry):
    registry.register(lambda: time.sleep(0.02), name="slow")
    registry.execute("slow")
    assert registry.get("slow").stats.mean_latency_ms >= 20


def test_a_wrong_principal_or_a_closed_registry_raises(registry):
    with pytest.raises(ToolcribError, match="must be a Principal"):
        registry.execute("a", principal="ann")
    registry.close()
    with pytest.raises(ToolcribError, match="closed"):
        registry.execute("a")
