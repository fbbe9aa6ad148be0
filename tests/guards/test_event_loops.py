"""An async handler runs on its application's loop, also after approval."""

import asyncio

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from tests.server.serving import hosted, http_client, served
from tests.support import eventually
from toolcrib import Principal
from toolcrib.server import create_app

BOSS = Principal("boss", ["approver"])


@pytest.fixture
def loops(registry):
    seen = []

    async def note():
        seen.append(asyncio.get_running_loop())

    registry.register(note, name="look")
    registry.register(note, name="refund", risk="high")
    registry.register(note, name="report", background=True)
    return seen


def call_each(http, registry, loops, prefix=""):
    for name in ("look", "refund", "report"):
        http.post(f"{prefix}/v1/tools/{name}/call")
    registry.approvals.approve(registry.approvals.pending()[0].id, by=BOSS)
    eventually(lambda: len(loops) == 3)


def test_under_serve_handlers_and_middleware_run_on_the_servers_loop(registry, loops):
    in_middleware = set()

    @registry.use
    async def note(call, next):
        in_middleware.add(asyncio.get_running_loop())
        return await next(call)

    with served(registry) as server:
        call_each(server.client(), registry, loops)
    assert set(loops) == in_middleware == {loops[0]}


def test_handlers_run_on_the_loop_of_a_mounted_app(registry, loops):
    app = FastAPI()
    app.mount("/tools", create_app(registry, auth=False))
    with hosted(app) as url, http_client(url) as http:
        call_each(http, registry, loops, "/tools")
    assert len(set(loops)) == 1


def test_a_handler_runs_on_the_apps_loop_when_only_its_own_route_has_been_used(registry, loops):
    app = FastAPI()
    app.mount("/tools", create_app(registry, auth=False))

    @app.post("/refund")
    async def refund():
        await registry.aexecute("look")
        return (await registry.aexecute("refund")).id

    with hosted(app) as url, http_client(url) as http:
        registry.approvals.approve(http.post("/refund").json(), by=BOSS)
        eventually(lambda: len(loops) == 2)
    assert loops[0] is loops[1]


def test_a_test_client_whose_loops_end_still_gets_its_calls_run(registry, loops):
    call_each(
        TestClient(create_app(registry, auth=False), "http://localhost", client=("127.0.0.1", 1)),
        registry,
        loops,
    )
    eventually(lambda: [record.status for record in registry.audit.query()] == ["ok"] * 3)


def test_a_handler_that_get_call_result_starts_runs_on_the_callers_loop(registry, loops):
    async def application():
        id = (await registry.aexecute("refund")).id
        registry.approvals.approve(id, by=BOSS)
        await registry.aexecute("get_call_result", {"id": id})
        return asyncio.get_running_loop()

    assert [asyncio.run(application())] == loops
