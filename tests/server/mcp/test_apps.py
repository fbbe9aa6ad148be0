"""MCP Apps, and a request's `_meta`, through the gateway."""

import asyncio
import json
import re
from contextlib import ExitStack

import pytest
from mcp.client.extension import advertise
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID, Apps, client_supports_apps
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError

from tests.in_process import run_in
from tests.server.mcp.clients import LEGACY, MODERN, User, call_id, connected, names, status, text
from tests.server.serving import hosted, served
from tests.sources.upstreams import Api, ScriptedMcp, definition, open_gateway, write_config
from tests.support import free_port
from toolcrib import Principal

pytestmark = pytest.mark.anyio

HOST = {"extensions": [advertise(EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})]}
PAGE = "ui://cart/main.html"
SHOW = definition("show", _meta={"ui": {"resourceUri": PAGE}})
BUY = definition("buy", "Buy the cart.", _meta={"ui": {"visibility": ["app"]}})


@pytest.fixture
def start(tmp_path):
    """`start(a=[tools], ...)` gives the URL of a gateway. Each upstream answers with its own name."""
    with ExitStack() as stack:

        def upstream(name, tools):
            server = start.upstreams[name] = stack.enter_context(ScriptedMcp(*tools))
            server.results["tools/call"] = {"content": [{"type": "text", "text": name}]}
            server.results["resources/read"] = {"contents": [{"uri": PAGE, "text": name}]}
            return {"url": server.url}

        def start(settings=None, tables=None, **offered):
            start.upstreams = {}
            sources = {name: upstream(name, tools) for name, tools in offered.items()}
            sources |= {name: sources.get(name, {}) | more for name, more in (settings or {}).items()}
            start.registry = stack.enter_context(open_gateway(tmp_path, sources, **(tables or {})))
            start.server = stack.enter_context(served(start.registry, auth=False))
            return f"{start.server.url}/mcp"

        start.stack = stack
        yield start


def sent(upstream, method="tools/call"):
    requests = (json.loads(seen.body) for seen in upstream.seen)
    return [request["params"] for request in requests if request["method"] == method]


def own_keys(params):
    return {
        k: v for k, v in params["_meta"].items() if "modelcontextprotocol/" not in k and k != "progressToken"
    }


async def listed_ui(client):
    return {tool.name: (tool.meta or {}).get("ui") for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize(
    "meta",
    [
        BUY["_meta"],
        {"ui": {"visibility": "app"}},
        {"ui": {"visibility": 1}},
        {"openai/visibility": "private"},
    ],
)
def test_no_model_in_python_is_offered_or_can_call_an_apps_own_tool(gateway_of, meta):
    registry, upstream = gateway_of(SHOW, BUY | {"_meta": meta})
    tools = registry.tools()
    assert [each["name"] for each in tools.export("anthropic")] == ["a__show"]
    assert "a__buy" not in [tool.name for tool in registry.select("buy the cart")]
    assert "a__buy" not in tools.on_demand().execute("search_tools", {"query": "buy the cart"}).text
    for result in (
        registry.execute("a__buy", {}),
        tools.execute("a__buy", {}),
        tools.on_demand().execute("call_tool", {"name": "a__buy", "arguments": {}}),
    ):
        assert result.status == "not_found"
    assert not sent(upstream)


@pytest.fixture
def gateway_of(tmp_path):
    with ExitStack() as stack:

        def gateway_of(*tools):
            upstream = stack.enter_context(ScriptedMcp(*tools))
            return stack.enter_context(open_gateway(tmp_path, {"a": {"url": upstream.url}})), upstream

        yield gateway_of


def test_an_apps_own_tool_that_turns_to_the_model_is_held(gateway_of):
    gateway_of(BUY)[0].close()
    registry, _ = gateway_of(BUY | {"_meta": {}})
    assert registry.execute("a__buy", {}).status == "unavailable"


async def test_a_tool_that_turns_from_the_model_to_its_app_is_not_held(start):
    start(a=[SHOW, BUY | {"_meta": {}}])  # As a release that knew no apps stored it.
    async with connected(start(a=[SHOW, BUY]), MODERN, **HOST) as client:
        assert text(await client.call_tool("buy")) == "a"


def test_an_operator_is_listed_an_apps_own_tools(tmp_path):
    with ScriptedMcp(SHOW, BUY) as upstream:
        write_config(tmp_path, {"a": {"url": upstream.url}})

        def run(*words):
            return run_in(tmp_path, *words).stdout

        assert re.search(r"a__buy .* only for its app", run("list", "--group", "a"))
        listed = {each["name"]: each.get("app_only") for each in json.loads(run("list", "--json"))}
        assert listed == {"a__show": None, "a__buy": True}
        assert json.loads(run("sources", "--json"))[0]["tools"] == 2


async def test_a_tool_that_is_closed_to_widgets_is_the_models_alone(start):
    url = start(a=[SHOW, definition("wipe", _meta={"openai/widgetAccessible": False})])
    async with connected(url, MODERN, **HOST) as client:
        ui = await listed_ui(client)
        assert "wipe" not in ui and ui["a__wipe"] == {"visibility": ["model"]}
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("wipe")
        assert text(await client.call_tool("a__wipe")) == "a"


async def test_meta_is_named_as_left_out_for_a_tool_that_is_no_mcp_servers(start, tmp_path, protocol):
    paths = {"/x": {"get": {"operationId": "x"}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    url = start({"o": {"openapi": "api.json", "base_url": start.stack.enter_context(Api()).url}})

    @start.registry.register
    def own() -> str:
        """Do a thing."""
        return "done"

    async with connected(url, protocol) as client:
        for name in ("o__x", "own"):
            result = await client.call_tool(name, meta={"acme/dry_run": True})
            assert status(result) == "ok" and result.meta["toolcrib/left_out"] == ["acme/dry_run"]
            assert "toolcrib/left_out" not in (await client.call_tool(name)).meta


async def test_only_a_client_that_shows_apps_reaches_an_apps_own_tool(start, protocol):
    url = start(a=[SHOW, BUY])
    async with connected(url, protocol) as client:
        assert await names(client) == ["a__show", "get_call_result"]
        for name in ("a__buy", "buy", "show"):
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool(name)
    assert start.server.client_with().post("/v1/tools/a__buy/call", json={}).json()["status"] == "not_found"
    async with connected(f"{url}?on_demand=true", protocol, **HOST) as client:
        assert status(await client.call_tool("call_tool", {"name": "a__buy"})) == "not_found"
        assert not sent(start.upstreams["a"])
        assert [text(await client.call_tool(name)) for name in ("buy", "a__buy", "show")] == ["a"] * 3


async def test_an_app_is_listed_its_own_names_and_no_tool_of_another_source(start):
    url = start(a=[SHOW, BUY], b=[definition("buy")])
    async with connected(url, MODERN, **HOST) as client:
        assert await listed_ui(client) == {
            "a__buy": {"visibility": ["app"]},
            "a__show": {"resourceUri": PAGE},
            "b__buy": {"visibility": ["model"]},
            "buy": {"visibility": ["app"]},
            "show": {"resourceUri": PAGE, "visibility": ["app"]},
            "get_call_result": {"visibility": ["model"]},
        }
        assert text(await client.call_tool("buy")) == "a"


async def test_an_apps_call_is_checked_approved_and_recorded_under_our_name(start, protocol):
    strict = BUY | {"inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}}}
    tables = {"tools": {"a__buy": {"risk": "medium"}, "a__show": {"roles": ["staff"]}}}
    url, user = start(tables=tables, a=[SHOW, strict]), User("accept")
    async with connected(url, protocol, elicitation_callback=user, **HOST) as client:
        assert status(await client.call_tool("buy", {"count": "many"})) == "invalid"
        assert status(await client.call_tool("buy", {"count": 2})) == "ok"
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("show")
    assert len(user.questions) == 1 and "a__buy" in user.questions[0]
    assert [each.status for each in start.registry.audit.query(tool="a__buy")] == ["ok", "invalid"]
    assert [(each["name"], each["arguments"]) for each in sent(start.upstreams["a"])] == [
        ("buy", {"count": 2})
    ]


@pytest.mark.parametrize("settings", [{}, {"exclude": ["buy"]}])
async def test_a_name_that_two_apps_may_mean_leads_to_neither(start, settings):
    url = start({"b": settings}, a=[SHOW, BUY], b=[SHOW, BUY])
    async with connected(url, MODERN, **HOST) as client:
        assert "buy" not in await names(client)
        with pytest.raises(MCPError, match=r"several sources.*a, b"):
            await client.call_tool("buy")
        assert not any(map(sent, start.upstreams.values()))
    async with connected(f"{url}/a", MODERN, **HOST) as client:
        assert text(await client.call_tool("buy")) == "a"


async def test_a_tool_that_has_an_apps_name_for_another_is_listed_under_an_alias(start):
    url = start(tables={"tools": {"b__pay": {"name": "buy"}}}, a=[SHOW, BUY], b=[definition("pay")])
    async with connected(url, MODERN, **HOST) as client:
        (alias,) = (tool.name for tool in (await client.list_tools()).tools if tool.title == "buy")
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("buy")
        assert text(await client.call_tool(alias)) == "b"
    async with connected(url, MODERN) as client:
        assert text(await client.call_tool("buy")) == "b"


async def test_an_app_keeps_its_names_while_its_source_is_down_after_a_restart(start):
    start(b=[SHOW, BUY])
    url = start({"b": {"url": f"http://127.0.0.1:{free_port()}"}}, a=[SHOW, BUY, definition("pay")])
    async with connected(url, MODERN, **HOST) as client:
        with pytest.raises(MCPError, match="several sources"):
            await client.call_tool("buy")
        assert text(await client.call_tool("pay")) == "a"


async def test_two_apps_with_one_uri_each_get_their_own_page(start):
    async with connected(start(a=[SHOW], b=[SHOW]), MODERN, **HOST) as client:
        ui = await listed_ui(client)
        for source in "ab":
            assert (uri := ui[f"{source}__show"]["resourceUri"]).startswith("ui://")
            assert (await client.read_resource(uri)).contents[0].text == source


async def test_what_only_an_app_reads_is_not_cut(start):
    url = start({"a": {"max_result_chars": 50}}, a=[SHOW, BUY])
    whole = {"content": [{"type": "text", "text": "长" * 99}], "structuredContent": {"rows": "x" * 99}}
    start.upstreams["a"].results["tools/call"] = whole
    async with connected(url, MODERN, **HOST) as client:
        by_app, by_model = await client.call_tool("buy"), await client.call_tool("a__show")
    assert by_app.structured_content == by_model.structured_content == whole["structuredContent"]
    assert text(by_app) == "长" * 99 and "truncated" in text(by_model)


@pytest.mark.parametrize("through_sdk", [False, True])
async def test_an_upstream_is_told_for_each_call_whether_its_app_will_be_shown(
    start, monkeypatch, through_sdk
):
    apps = Apps()

    @apps.tool(resource_uri=PAGE)
    def show(ctx: Context) -> str:
        return f"{client_supports_apps(ctx)} {ctx.request_context.params['_meta'].get('shop/cart')}"

    apps.add_html_resource(PAGE, "<button>Buy</button>")
    upstream = start.stack.enter_context(hosted(MCPServer("a", extensions=[apps]).streamable_http_app()))
    monkeypatch.setattr("toolcrib.sources.mcp.direct.is_proxied", lambda url: through_sdk)
    url = start({"a": {"url": f"{upstream}/mcp", "risk": "low"}})
    for protocol, options, told in [(MODERN, HOST, True), (LEGACY, HOST, True), (MODERN, {}, False)]:
        async with connected(url, protocol, **options) as client:
            assert text(await client.call_tool("a__show", meta={"shop/cart": 7})) == f"{told} 7"
    async with connected(f"{url}?on_demand=true", MODERN, **HOST) as client:
        assert text(await client.call_tool("call_tool", {"name": "a__show"})) == "False None"
    assert (await asyncio.to_thread(start.registry.execute, "a__show", {})).text == "False None"


@pytest.mark.parametrize("apps", [False, True])
def test_an_upstream_of_the_older_protocol_is_told_of_apps_only_by_the_setting(tmp_path, apps):
    with Api() as upstream:
        upstream.answer = lambda seen: (400, {}, b"")
        open_gateway(tmp_path, {"a": {"url": upstream.url, "apps": apps}}).close()
    hello = next(json.loads(seen.body) for seen in upstream.seen if b'"initialize"' in seen.body)
    assert (EXTENSION_ID in hello["params"]["capabilities"].get("extensions", {})) == apps


async def test_meta_goes_upstream_but_for_the_keys_of_our_own_connection(start, protocol):
    theirs = {"openai/locale": "zh-CN", "cart": {"note": None}, "traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    reserved = {"io.modelcontextprotocol/logLevel": "debug", "dev.mcp/x": 1, "toolcrib/id": "forged"}
    meta = theirs | reserved | {"toolcrib/conversation": "chat-1"}
    async with connected(start(a=[SHOW]), protocol) as client:
        results = await client.call_tool("a__show", meta=meta), await client.read_resource(PAGE, meta=meta)
        assert "toolcrib/left_out" not in (await client.call_tool("a__show", meta=theirs)).meta
    for result, method in zip(results, ("tools/call", "resources/read"), strict=True):
        params = sent(start.upstreams["a"], method)[0]
        assert own_keys(params) == theirs and params["_meta"].keys().isdisjoint(reserved)
        assert set(result.meta["toolcrib/left_out"]) == set(reserved)


async def test_an_approved_call_goes_without_the_meta_that_its_approver_never_saw(start, protocol):
    url, meta = start({"a": {"risk": "medium"}}, a=[SHOW]), {"account": "other"}
    async with connected(url, protocol, elicitation_callback=User("accept")) as client:
        confirmed = await client.call_tool("a__show", meta=meta)
    async with connected(url, protocol) as client:
        waiting = await client.call_tool("a__show", meta=meta)
        start.registry.approvals.approve(call_id(waiting), by=Principal("operator", roles=["approver"]))
        await client.call_tool("get_call_result", {"id": call_id(waiting)}, meta=meta)
        await asyncio.to_thread(start.registry.wait, call_id(waiting), 15)
    assert confirmed.meta["toolcrib/left_out"] == waiting.meta["toolcrib/left_out"] == ["account"]
    assert list(map(own_keys, sent(start.upstreams["a"]))) == [{}, {}]


async def test_meta_goes_with_neither_a_lookup_nor_a_handlers_own_call(start):
    require = {"tool": "a__show", "that": "lookup('a__show', {'n': 1}) == 'a'", "message": "No."}
    url = start(tables={"policy": {"require": [require]}}, a=[SHOW, definition("other")])

    @start.registry.register
    async def outer() -> str:
        """Call an upstream."""
        return (await start.registry.aexecute("a__other", {})).text

    async with connected(url, MODERN) as client:
        for name in ("a__show", "outer"):
            assert text(await client.call_tool(name, meta={"cart": 7})) == "a"
    assert list(map(own_keys, sent(start.upstreams["a"]))) == [{}, {"cart": 7}, {}]
