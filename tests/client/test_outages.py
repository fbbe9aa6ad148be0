"""A server that is down, and a network that loses answers."""

import threading
from types import SimpleNamespace

import pytest
from starlette.responses import PlainTextResponse

from tests.client.insides import before_each_request, retry_at_once
from tests.scripts import calling, scripted
from tests.server.insides import keys_of
from tests.server.serving import hosted, served
from tests.support import eventually, free_port
from toolcrib import Principal, StoreError, ToolcribError
from toolcrib.server import create_app


@pytest.fixture
def effects(registry):
    done = []
    registry.register(lambda: done.append("shipped") or len(done), name="ship", description="给订单发货")
    registry.register(lambda: done.append("read") or len(done), name="read", idempotent=True)
    return done


def test_the_cache_serves_while_the_server_is_down_and_it_recovers(
    registry, effects, connect, tmp_path, caplog
):
    port, cache = free_port(), tmp_path / "cache" / "tools.json"
    with served(registry, port=port) as server:
        key, other = server.key(), server.key()
        running = connect(server.url, key, cache=cache)
    assert key not in cache.read_text()

    for remote in (running, connect(server.url, key, cache=cache)):
        assert [tool.name for tool in remote.select("发货", limit=1)] == ["ship"]
        assert remote.stale and remote.get("read").version == "1"
        assert remote.tools().export("openai") == registry.tools().export("openai")
        assert remote.execute("ship").status == remote.tools().execute("read").status == "unavailable"
        assert remote.wait("1", 0.01).status == "unavailable"
    assert "may be stale" in caplog.text and effects == []
    with pytest.raises(ToolcribError, match="not cached"):
        connect(server.url, other, cache=cache).tools()

    registry.disable("read")
    with served(registry, port=port):
        eventually(lambda: len(remote.tools()) == 1)
        assert remote.execute("ship").value == 1 and not remote.stale


def test_a_damaged_cache_is_replaced_and_a_revoked_keys_is_dropped(
    registry, effects, serve, connect, tmp_path
):
    server, file = serve(registry), tmp_path / "toolcrib-catalog.json"
    key = server.key(name="agent")
    for damage in (b"", b"\xff\x00{", b"[]", b'{"format": 1, "listings": 3}'):
        file.write_bytes(damage)
        remote = connect(server.url, key, cache=tmp_path)
        assert len(remote.tools()) == 2 and "ship" in file.read_text()
    server.keys.revoke("agent")
    eventually(lambda: remote.execute("read").status == "denied")
    with pytest.raises(ToolcribError, match="revoked"):
        eventually(lambda: not remote.tools())
    assert "ship" not in file.read_text()


@pytest.fixture
def flaky(registry, monkeypatch):
    """The app behind a stand-in for a proxy, which lets calls run and then loses the first `lose` answers."""
    retry_at_once(monkeypatch)
    app = create_app(registry)
    proxy = SimpleNamespace(lose=0, after=lambda: None, key=keys_of(registry).create("a")[0])

    async def drop(_):
        pass

    async def front(scope, receive, send):
        if not (proxy.lose and scope.get("path", "").endswith("/call")):
            return await app(scope, receive, send)
        proxy.lose -= 1
        await app(scope, receive, drop)
        proxy.after()
        return await PlainTextResponse("upstream reset", 503)(scope, receive, send)

    with hosted(front) as proxy.url:
        yield proxy


def test_a_retry_after_a_lost_answer_repeats_no_effect(effects, flaky, connect, execute):
    flaky.lose = 2
    result = execute(connect(flaky.url, flaky.key), "ship")
    assert (result.status, result.value, effects, flaky.lose) == ("ok", 1, ["shipped"], 0)


def test_a_call_that_is_never_answered_is_unknown_until_its_key_settles_it(effects, flaky, connect):
    remote, flaky.lose = connect(flaky.url, flaky.key), 100
    lost = remote.execute("ship")
    assert (lost.status, effects) == ("unknown", ["shipped"])
    assert remote.tools().execute("read").status == "timeout"
    flaky.lose = 0
    assert remote.execute("ship", idempotency_key=lost.text.split()[-1].rstrip(".")).value == 1
    assert effects.count("shipped") == 1


def test_a_refused_retry_says_nothing_of_the_first_try(registry, effects, flaky, connect):
    flaky.lose, flaky.after = 1, lambda: registry.unregister("ship")
    assert (connect(flaky.url, flaky.key).execute("ship").status, effects) == ("unknown", ["shipped"])


def test_with_the_store_down_a_plain_call_is_sent_once_with_no_key(
    registry, effects, flaky, connect, monkeypatch
):
    def down(*_):
        raise StoreError("The store is down.")

    registry.register(lambda: effects.append("paid"), name="pay", risk="medium")
    remote = connect(flaky.url, flaky.key)
    monkeypatch.setattr(registry._runtime.store.calls, "find", down)
    assert remote.execute("ship").value == 1
    assert remote.execute("ship", idempotency_key="mine").status == "unavailable"
    assert remote.execute("pay").status == "unavailable"

    def lose_answers_with_no_key(request):
        flaky.lose = int("idempotency-key" not in request.headers)

    before_each_request(remote, lose_answers_with_no_key)
    assert (remote.execute("ship").status, effects) == ("unknown", ["shipped"] * 2)


def test_a_retry_waits_for_a_first_try_that_is_still_at_work(registry, serve, connect):
    runs, go = [], threading.Event()
    registry.register(lambda: runs.append(1) or go.wait(30), name="slow")
    server = serve(registry)
    remote = connect(server.url, server.key(), timeout_seconds=1)

    def release_once_it_is_followed(request):
        if request.url.path.startswith("/v1/calls/"):
            go.set()

    before_each_request(remote, release_once_it_is_followed)
    assert (remote.execute("slow").value, runs) == (True, [1])


def test_a_run_stays_paused_while_its_server_is_down(registry, connect):
    port, effects = free_port(), []
    registry.register(lambda: effects.append(1) or "已退款", name="refund", risk="high")
    with served(registry, port=port) as server:
        agent = scripted(connect(server.url, server.key()), calling(("refund", {})), {"content": "好了"})
        run = agent.run("退款")
    registry.approvals.approve(run.pending[0].id, by=Principal("boss", ["approver"]))
    assert agent.resume(run.id).status == "paused"
    with served(registry, port=port):
        resumed = agent.resume(run.id)
    assert (resumed.status, resumed.messages[-2]["content"], effects) == ("done", "已退款", [1])
