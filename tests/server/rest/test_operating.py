import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from tests.server.serving import http_client, served


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_the_server_is_ready_once_its_sources_have_been_tried(shop, registry):
    source = SimpleNamespace(name="git", tried=False, problem=None, close=lambda: None)
    registry._runtime.sources.append(source)
    probe = shop.client_with()
    assert (probe.get("/healthz").status_code, probe.get("/readyz").status_code) == (200, 503)
    source.tried, source.problem = True, "it exited"
    ready = probe.get("/readyz")
    assert (ready.status_code, ready.json()["sources"]["down"]) == (200, 1)
    assert samples(shop.client())["toolcrib_source_up", "git"] == 0

    shop.service.drain()
    assert (probe.get("/healthz").status_code, probe.get("/readyz").status_code) == (200, 503)
    assert shop.client().post("/v1/tools/add/call", json={"a": 1, "b": 2}).status_code == 503


def test_a_call_that_outlasts_the_drain_is_recorded_as_unknown(registry):
    begun, release = threading.Event(), threading.Event()
    registry.register(lambda: begun.set() or release.wait(30), name="stuck")
    with ThreadPoolExecutor() as pool, served(registry, drain_seconds=0.1) as server:
        agent = http_client(server.url, server.key())
        pool.submit(agent.post, "/v1/tools/stuck/call")
        assert begun.wait(15)
    agent.close()
    assert [record.status for record in registry.audit.query()] == ["unknown"]
    release.set()


def test_metrics_count_calls_and_made_up_names_add_no_series(shop):
    agent = shop.client()
    agent.post("/v1/tools/add/call", json={"a": 1, "b": 2})
    agent.post("/v1/tools/refund/call", json={"order_id": "A1"})
    agent.post("/v1/tools/made_up/call")
    before = samples(agent)
    for n in range(10):
        agent.post(f"/v1/tools/made_up_{n}/call")
    after = samples(agent)
    assert after.keys() == before.keys()
    assert after["toolcrib_calls_total", "not_found", "(other)"] == 11
    assert after["toolcrib_calls_total", "ok", "add"] == after["toolcrib_call_seconds_count", "add"] == 1
    assert after["toolcrib_approvals_pending",] == 1
