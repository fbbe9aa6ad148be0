"""What every backend does alike: the local registry, and one reached by `connect`."""

import asyncio
import json
import threading
from datetime import date
from decimal import Decimal

import pytest

from tests.scripts import calling, scripted
from tests.support import eventually
from toolcrib import Context, Media, Principal, ToolcribError, ToolError, ToolRegistry

ANN = Principal("ann", ["support"])
BOB = Principal("bob", ["support"])
BOSS = Principal("boss", ["approver"])


@pytest.fixture(autouse=True)
def effects(registry):
    done = []

    @registry.tool(group="maths", resident=True)
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @registry.tool(group="orders", roles="support", risk="high", redact="pin")
    def refund(order: str, pin: str = "") -> str:
        """为订单退款。"""
        done.append(order)
        return f"已退款 {order}"

    @registry.tool(group="orders", rate_limit="1/hour")
    def track(order: str) -> str:
        """Track a parcel."""
        if order == "lost":
            raise ToolError("No such parcel.")
        raise RuntimeError("internal")

    registry.add_scene("support", ["orders"])
    return done


def names(tools):
    return [tool.name for tool in tools]


def test_a_backend_is_a_registry_that_lists_by_role_scene_and_group(backend):
    assert type(backend) is ToolRegistry and not backend.stale
    assert names(backend.tools()) == ["add", "track"]
    assert names(backend.tools(scene="support", principal=ANN)) == ["refund", "track"]
    assert names(backend.tools(group="maths")) == ["add"]
    assert names(backend.select("我要退款", limit=1, scene="support", principal=ANN)) == ["refund"]
    assert (backend.scenes, set(backend.groups)) == ({"support": ("orders",)}, {"maths", "orders"})
    assert (backend.get("add").version, names(backend.versions("add"))) == ("1", ["add"])


@pytest.mark.parametrize(
    "mistake", [lambda r: r.get("ad"), lambda r: r.get("add", "9"), lambda r: r.tools(scene="nowhere")]
)
def test_what_is_not_there_is_a_lookup_error_with_a_reason(backend, mistake):
    with pytest.raises(LookupError) as caught:
        mistake(backend)
    assert caught.value.reason.code in ("no_such_tool", "not_found")


@pytest.mark.parametrize(
    ("name", "arguments", "status", "code"),
    [
        ("add", {"a": 1}, "invalid", "invalid_arguments"),
        ("add", {"a": object()}, "invalid", "invalid_arguments"),
        ("ad", {}, "not_found", "no_such_tool"),
        ("refund", {"order": "A"}, "denied", "no_permission"),
        ("track", {"order": "lost"}, "error", "tool_error"),
        ("track", {"order": "A"}, "error", "tool_failed"),
    ],
)
def test_each_refusal_and_failure_has_a_code_and_a_record(
    backend, registry, execute, name, arguments, status, code
):
    result = execute(backend, name, arguments)
    assert (result.status, result.reason.code, registry.audit.get(result.id).status) == (status, code, status)


def test_a_reason_has_its_values_and_is_kept_with_the_record(backend, registry):
    backend.execute("track", {"order": "lost"})
    limited = backend.execute("track", {"order": "lost"})
    assert limited.reason.values["retry_seconds"] > 3000 and str(limited.reason) == limited.text
    assert backend.result(limited.id).reason == registry.audit.get(limited.id).reason == limited.reason
    registry.disable("add")
    assert backend.execute("add", {"a": 1, "b": 2}).reason.values["why"].code == "disabled"


def test_results_keep_their_value_repairs_and_media(backend, registry, execute):
    registry.register(lambda: ["图", Media(b"\x00\xff", "image/png")], name="draw")
    result = execute(backend, "add", '{"a": "1", "b": 2}')
    assert (result.value, result.text, len(result.repairs), result.reason) == (3, "3", 1, None)
    assert execute(backend, "draw").media == (Media(b"\x00\xff", "image/png"),)


def test_a_key_is_one_callers_and_never_empty(backend, execute):
    def add(by, b=2):
        return execute(backend, "add", {"a": 1, "b": b}, principal=by, idempotency_key="订单 1")

    assert add(ANN).id == add(ANN).id != add(BOB).id
    assert add(ANN, b=3).reason.code == "key_reused"
    for target in (backend, backend.tools(), backend.tools().on_demand()):
        with pytest.raises(ToolcribError, match="idempotency_key"):
            execute(target, "add", {"a": 1, "b": 2}, idempotency_key="")


def test_an_approved_call_runs_once_and_only_its_caller_reaches_it(backend, registry, effects):
    id = backend.execute("refund", {"order": "A"}, principal=ANN).id
    assert backend.execute("refund", {"order": "A"}, principal=ANN).id == id
    assert backend.wait(id, 0.05, principal=ANN).reason.code == "needs_approval"
    for reach in (backend.result, backend.resume, backend.cancel):
        assert reach(id, principal=BOB).reason.code == "no_such_call"
    registry.approvals.approve(id, by=BOSS)
    assert backend.wait(id, 20, principal=ANN).value == "已退款 A"
    assert asyncio.run(backend.aresume(id, principal=ANN)).value == "已退款 A" and effects == ["A"]


def test_a_waiting_call_can_be_rejected_or_cancelled(backend, registry, effects):
    first, second = (backend.execute("refund", {"order": order}, principal=ANN).id for order in "AB")
    registry.approvals.reject(first, by=BOSS, reason="太晚了")
    rejected = backend.resume(first, principal=ANN)
    assert (rejected.status, rejected.reason.code) == ("denied", "rejected") and "太晚了" in rejected.text
    assert backend.cancel(second, principal=ANN).reason.code == "cancelled_before_start" and effects == []


def test_a_background_call_is_followed_by_id(backend, registry):
    go = threading.Event()
    registry.register(lambda: go.wait(20), name="report", background=True)
    started = backend.execute("report")
    assert (started.status, started.reason.code) == ("running", "queued")
    eventually(lambda: backend.result(started.id).reason.code == "running_in_background")
    go.set()
    assert backend.wait(started.id, 20).value is True


def test_a_cut_result_says_so_and_brings_the_tool_that_reads_on(backend, registry):
    registry.register(lambda: "x" * 20_000 + "end", name="dump")
    eventually(lambda: "dump" in names(backend.tools()))
    tools = backend.tools()
    cut = tools.execute("dump")
    assert cut.reason.code == "truncated" and "get_call_result" in json.dumps(tools.export("openai"))
    assert tools.execute("get_call_result", {"id": cut.id, "offset": 20_000}).text == "end"


def test_a_tool_set_runs_only_its_own_tools(backend, registry):
    inside, outside = (
        backend.tools(group="maths")
        .respond(calling(("add", {"a": 1, "b": 2}), ("track", {"order": "A"})), "openai")
        .results
    )
    assert (inside.value, outside.status, registry.audit.get(outside.id).status) == (
        3,
        "not_found",
        "not_found",
    )


def test_a_slice_of_an_on_demand_set_still_leads_to_the_rest(backend):
    tools = backend.tools().on_demand()
    lost, sum = (
        {"name": "track", "arguments": {"order": "lost"}},
        {"name": "add", "arguments": {"a": 1, "b": 2}},
    )
    assert names(tools[:]) == ["add", "search_tools", "call_tool"]
    assert tools[1:].execute("search_tools", {"query": "parcel"}).value[0]["name"] == "track"
    assert tools[1:].execute("call_tool", lost).text == "No such parcel."
    assert tools[:].execute("call_tool", sum).value == 3
    assert (
        tools[1:].execute("call_tool", sum).status
        == tools[:2].execute("call_tool", sum).status
        == "not_found"
    )


def test_attributes_reach_a_handler_with_their_types_after_a_pause(backend, registry):
    seen = []

    @registry.tool(risk="high")
    def close_shop(context: Context) -> None:
        seen.append(context.principal.attributes)

    given = {"shops": {"12", "34"}, "cap": Decimal("9.50"), "since": date(2026, 1, 2), "pair": (1, 2)}
    id = backend.execute("close_shop", principal=Principal("ann", attributes=given)).id
    registry.approvals.approve(id, by=BOSS)
    assert backend.wait(id, 20).status == "ok" and {name: seen[0][name] for name in given} == given
    refused = backend.execute("close_shop", principal=Principal("ann", attributes={"db": object()}))
    assert (refused.status, refused.reason.code) == (
        "denied",
        "attribute_not_storable",
    ) and "'db'" in refused.text
    assert registry.approvals.pending() == []


def test_an_agent_never_streams_a_secret_argument(backend):
    agent = scripted(backend, calling(("refund", {"order": "A", "pin": "864213"})))
    [shown] = [event.arguments for event in agent.stream("退款", principal=ANN) if event.type == "call"]
    assert json.loads(shown) == {"order": "A", "pin": "[redacted]"}


def test_a_run_stays_paused_while_its_approved_tool_is_out_of_service(backend, registry, effects):
    agent = scripted(backend, calling(("refund", {"order": "A"})), {"content": "好了"})
    run = agent.run("退款", principal=ANN)
    registry.disable("refund")
    registry.approvals.approve(run.pending[0].id, by=BOSS)
    assert agent.resume(run.id).status == "paused"
    registry.enable("refund")
    resumed = agent.resume(run.id)
    assert (resumed.output, resumed.messages[-2]["content"], effects) == ("好了", "已退款 A", ["A"])
