"""Where a request's tenant and conversation come from."""

import json
from datetime import UTC, datetime

import pytest

from tests.loopback import LoopbackServer, QuietHandler
from tests.server.insides import accounts_of
from tests.server.mcp.clients import LEGACY, MODERN, connected, post
from tests.support import eventually
from toolcrib import ApprovalError, Context, Principal, ToolcribError

WHERE = "/v1/tools/where/call"


@pytest.fixture(autouse=True)
def tools(registry):
    @registry.tool
    def where(context: Context) -> list:
        """Say where this call belongs."""
        return [context.principal.tenant, context.conversation_id]

    @registry.tool(risk="high")
    def refund() -> str:
        """Refund an order."""
        return "done"


@pytest.fixture
def server(registry, serve):
    return serve(registry)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def acting(**claim):
    return {"Toolcrib-Principal": json.dumps({"id": "ann", **claim})}


def test_a_key_with_a_tenant_neither_sheds_it_nor_acts_for_another(server):
    http = server.client("delegate", tenant="甲")
    for headers in ({}, acting(), acting(tenant=None), acting(tenant="甲")):
        assert http.post(WHERE, headers=headers).json()["value"] == ["甲", None]
    reply = http.post(WHERE, headers=acting(tenant="乙"))
    assert (reply.status_code, reply.json()["reason"]["code"]) == (403, "outside_tenant")
    for bad in ("", 7, ["甲"], "x" * 201, "a\0"):
        assert http.post(WHERE, headers=acting(tenant=bad)).status_code == 400
    typed = acting(tenant="乙") | {"Toolcrib-Attributes": "{}"}
    assert server.client("delegate").post(WHERE, headers=typed).json()["value"] == ["乙", None]


def test_the_header_holds_for_its_own_request_alone(server):
    http = server.client()
    for sent, id in ((b"%E5%B7%A5%E5%8D%95", "工单"), ("工单".encode(), "工单"), (None, None)):
        for query in ("", "?wait_seconds=1"):
            reply = http.post(WHERE + query, headers={"Toolcrib-Conversation": sent} if sent else {})
            assert reply.json()["value"] == [None, id]
    for bad in ("", "%FF", "%00", "x" * 201):
        headers = {"Toolcrib-Conversation": bad}
        assert http.post(WHERE, headers=headers).status_code == 400
        assert post(http, "tools/call", {"name": "where"}, headers=headers).status_code == 400
    assert http.get("/v1/conversation").status_code == 400


def test_calls_are_listed_by_tenant_conversation_and_time(server):
    backend, admin = server.client("delegate"), server.client("admin")
    early = backend.post(WHERE, headers=acting(tenant="甲") | {"Toolcrib-Conversation": "a"}).json()["id"]
    moment = datetime.now(UTC).isoformat()
    late = backend.post(WHERE, headers=acting()).json()["id"]

    def listed(http, headers=None, **query):
        return [call["id"] for call in http.get("/v1/calls", params=query, headers=headers).json()["calls"]]

    assert listed(admin) == [late, early]
    assert (
        listed(admin, tenant="甲")
        == listed(admin, conversation="a")
        == listed(admin, until=moment)
        == [early]
    )
    assert listed(backend, acting()) == [late]
    assert backend.get("/v1/calls?tenant=甲", headers=acting()).status_code == 403
    for query in ("tenant=", "tenant=%00", "conversation=a%00", "until=soon"):
        assert admin.get(f"/v1/calls?{query}").status_code == 422


def test_a_caller_does_not_read_what_a_handler_did_as_someone_else(registry, server):
    @registry.tool
    def outer() -> str:
        """Call another tool with more rights."""
        return registry.execute("where", principal=Principal("service")).status

    for roles, shown in (((), ["outer"]), (("admin",), ["outer", "where"])):
        http, headers = server.client(*roles), {"Toolcrib-Conversation": "a"}
        http.post("/v1/tools/outer/call", headers=headers)
        assert [
            call["tool"] for call in http.get("/v1/conversation", headers=headers).json()["calls"]
        ] == shown


@pytest.mark.anyio
@pytest.mark.parametrize("protocol", [MODERN, LEGACY])
async def test_over_mcp_meta_comes_before_the_header(registry, server, protocol):
    key, url = server.key(tenant="甲"), f"{server.url}/mcp"
    for headers, usual in (({"Toolcrib-Conversation": "%E5%A4%B4"}, "头"), ({}, None)):
        async with connected(url, protocol, key, headers) as client:
            named, codex = (
                {"toolcrib/conversation": "工单%41"},
                {"x-codex-turn-metadata": {"session_id": "s"}},
            )
            for meta, id in ((named | codex, "工单%41"), (codex, usual or "s"), (None, usual)):
                result = await client.call_tool("where", meta=meta)
                assert json.loads(result.content[0].text) == ["甲", id]
            with pytest.raises(Exception, match="1 to 200 characters"):
                await client.call_tool("where", meta={"toolcrib/conversation": 7})
            with pytest.raises(Exception, match="made_up"):
                await client.call_tool("made_up", meta={"toolcrib/conversation": "refused"})
    assert [record.status for record in registry.audit.query(conversation="refused")] == ["not_found"] * 2


def test_an_mcp_session_is_not_a_namesakes(server):
    http = server.client("delegate")

    def send(tenant, method, params, **headers):
        headers |= acting(tenant=tenant) | {"Accept": "application/json, text/event-stream"}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post("/mcp", json=body, headers=headers)

    hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    session = {"mcp-session-id": send("甲", "initialize", hello).headers["mcp-session-id"]}
    assert [send(each, "ping", {}, **session).status_code for each in ("甲", "乙", None)] == [200, 404, 404]


def test_a_stored_tenant_never_changes_and_cannot_be_left_out(registry, server):
    keys, accounts = server.keys, accounts_of(registry)
    keys.create("bot", ["approver"], tenant="乙")
    accounts.create("bob", ["approver"], tenant="乙", by="")
    id = registry.execute("refund", principal=Principal("ann", tenant="甲")).id
    for name in ("key:bot", "user:bob"):
        for tenant in (None, "甲"):
            with pytest.raises(ApprovalError):
                registry.approvals.approve(id, by=Principal(name, ["approver"], tenant=tenant))
    keys.revoke("bot")
    for tenant in (None, "甲"):
        with pytest.raises(ToolcribError, match="keeps its tenant"):
            keys.create("bot", tenant=tenant)
    assert keys.create("bot", tenant="乙")[1].tenant == "乙"


def test_a_tenants_administrator_does_not_stand_in_for_the_last_one(registry):
    accounts = accounts_of(registry)
    accounts.create("root", ["admin"], by="")
    accounts.create("bob", ["admin"], tenant="乙", by="")
    with pytest.raises(ToolcribError) as refused:
        accounts.change("root", enabled=False, by="")
    assert refused.value.reason.code == "last_administrator"


def test_a_notification_goes_to_its_tenant_and_to_those_with_none(registry, serve):
    heard = []

    class Gateway(QuietHandler):
        def do_POST(self):
            heard.append((self.path, json.loads(self.read_body())["message"]))
            self.reply(200, {}, b"")

    with LoopbackServer(Gateway) as gateway:
        to = {name: {"to": [f"json://{gateway.host}/{name}"]} for name in ("all", "a", "b")}
        serve(
            registry,
            notifications=to["all"] | {"tenants": {"甲": to["a"] | {"language": "zh"}, "b": to["b"]}},
        )
        ids = [
            registry.conversation("工单<@1>", principal=Principal("ann", tenant=tenant)).execute("refund").id
            for tenant in (None, "甲", "b")
        ]
        eventually(lambda: len(heard) >= 5)
    assert sorted((path, ids.index(text[-len(ids[0]) :])) for path, text in heard) == [
        ("/a", 1),
        ("/all", 0),
        ("/all", 1),
        ("/all", 2),
        ("/b", 2),
    ]
    assert "租户：甲\n会话：工单 (at)1" in dict(heard)["/a"]
    assert "Tenant: b\n" in dict(heard)["/b"]
