import asyncio
import threading

from tests.pipeline.insides import interrupt_running_calls
from tests.support import eventually
from toolcrib import Context, Limits, Principal, ToolRegistry

ANN = Principal("ann")


def test_a_background_call_answers_at_once_reports_progress_and_only_its_caller_reads_it(store):
    release = threading.Event()
    with ToolRegistry(store) as registry:

        @registry.tool(background=True)
        def report(context: Context):
            context.progress(1, 3, "读取中")
            release.wait(30)
            return {"rows": 3}

        tools = registry.tools(principal=ANN)
        assert [each["function"]["name"] for each in tools.export("openai")] == ["report", "get_call_result"]
        started = tools.execute("report")
        assert started.status == "running"
        eventually(lambda: "1 of 3, 读取中" in tools.execute("get_call_result", {"id": started.id}).text)
        release.set()
        assert registry.wait(started.id, timeout_seconds=30).value == {"rows": 3}
        assert tools.execute("get_call_result", {"id": started.id}).text == '{"rows":3}'
        assert registry.result(started.id, principal=Principal("bo")).status == "not_found"


def test_queued_work_survives_a_restart_and_a_cancelled_one_never_runs(store):
    ran = []

    def work(n: int):
        ran.append(n)

    with ToolRegistry(store, limits=Limits(background_workers=0)) as first:
        first.register(work, background=True)
        ids = [first.execute("work", {"n": n}).id for n in range(3)]
        assert first.cancel(ids[1]).status == "cancelled"
    assert ran == []
    with ToolRegistry(store) as second:
        second.register(work, background=True)
        assert [second.wait(id, 30).status for id in ids] == ["ok", "cancelled", "ok"]
    assert sorted(ran) == [0, 2]


def test_another_process_can_cancel_a_running_call(store):
    started, stopped = threading.Event(), threading.Event()
    with ToolRegistry(store) as worker, ToolRegistry(store) as other:

        @worker.tool(background=True)
        async def crawl():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                stopped.set()

        id = worker.execute("crawl", principal=ANN).id
        assert started.wait(30)
        assert other.cancel(id, principal=Principal("bo")).status == "not_found"
        assert other.cancel(id, principal=ANN).status == "unknown"
        assert stopped.wait(30)
        assert worker.result(id).status == "unknown"


def test_a_risky_background_call_is_queued_only_once_approved(registry):
    registry.register(lambda: "sent", name="mail", background=True, risk="medium")
    asked = registry.execute("mail", principal=ANN)
    assert registry.wait(asked.id, timeout_seconds=0.3).status == "pending"
    registry.approvals.approve(asked.id, by=ANN)
    eventually(lambda: registry.result(asked.id).value == "sent")


def test_a_queued_call_is_not_safe_to_repeat_once_its_tool_is_no_longer_idempotent(store):
    started, release = threading.Event(), threading.Event()

    def mail():
        started.set()
        release.wait(30)

    with ToolRegistry(store, limits=Limits(background_workers=0)) as before:
        before.register(mail, background=True, idempotent=True)
        id = before.execute("mail").id
    with ToolRegistry(store) as after:
        after.register(mail, background=True)
        assert started.wait(30)
        status = after.cancel(id).status
        release.set()
    assert status == "unknown"


def test_an_interrupted_call_is_not_run_again_once_its_tool_is_no_longer_idempotent(store):
    runs, release = [], threading.Event()

    def mail():
        runs.append("mail")
        release.wait(30)

    with ToolRegistry(store) as before:
        before.register(mail, background=True, idempotent=True)
        id = before.execute("mail").id
        eventually(lambda: runs)
        interrupt_running_calls(before)
        release.set()
    with ToolRegistry(store) as after:
        after.register(mail, background=True)
        assert (after.wait(id, 30).status, runs) == ("unknown", ["mail"])
