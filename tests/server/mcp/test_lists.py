import asyncio

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, ToolListChangedNotification

from tests.server.mcp.clients import LEGACY, MODERN, connected, names, status, text
from toolcrib import Limits, Selection, ToolRegistry

pytestmark = pytest.mark.anyio


def add(registry, name, description="Do it.", **options):
    definition = {"name": name, "description": description, "parameters": {"type": "object"}}
    registry.register(definition, lambda: f"ran {name}", **options)


async def test_a_caller_lists_and_calls_only_its_own_tools_in_the_scene(registry, serve, protocol):
    add(registry, "look_up", group="orders")
    add(registry, "refund", group="orders", roles=["support"])
    add(registry, "deploy", group="ops")
    registry.add_scene("客服", ["orders"])
    server = serve(registry)
    async with connected(f"{server.url}/mcp/客服", protocol, server.key("support")) as client:
        assert await names(client) == ["look_up", "refund", "get_call_result"]
        with pytest.raises(MCPError, match="no tool 'deploy'"):
            await client.call_tool("deploy")
    async with connected(f"{server.url}/mcp", protocol, server.key(name="bot")) as client:
        assert await names(client) == ["deploy", "look_up", "get_call_result"]
        with pytest.raises(MCPError) as refusal:
            await client.call_tool("refund")
    assert (refusal.value.code, refusal.value.message) == (INVALID_PARAMS, "There is no tool 'refund'.")
    assert [(r.tool, r.status) for r in registry.audit.query(principal="key:bot")] == [
        ("refund", "not_found")
    ]


async def test_annotations_follow_risk_and_chinese_names_get_an_alias(registry, serve, protocol):
    add(registry, "low", risk="low", idempotent=True)
    add(registry, "medium", risk="medium")
    add(registry, "high", risk="high")
    add(registry, "查天气")
    async with connected(f"{serve(registry, auth=False).url}/mcp", protocol) as client:
        tools = {tool.title or tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["查天气"].name.isascii()
        assert text(await client.call_tool(tools["查天气"].name)) == "ran 查天气"
    hints = [tools[name].annotations for name in ("low", "medium", "high")]
    assert [(h.read_only_hint, h.destructive_hint, h.idempotent_hint) for h in hints] == [
        (True, False, True),
        (False, False, None),
        (False, True, None),
    ]
    assert tools["low"].meta == {"toolcrib/read_only": False}
    assert tools["查天气"].annotations is None, "nobody stated its risk"
    exported = {entry["name"]: entry.get("annotations") for entry in registry.tools().export("mcp")}
    assert exported["high"] == hints[2].model_dump(by_alias=True, exclude_none=True)
    assert registry.tools().on_demand().export("mcp")[-1]["annotations"] == exported["high"]
    assert tools["low"].input_schema == registry.get("low").parameters


async def test_pages_fit_any_client_and_outlive_a_change(registry, serve, protocol):
    wanted = [f"tool_{n:03}" for n in range(560)]
    for n, name in enumerate(wanted):
        add(registry, name, "长" * 10_000 if n < 45 else "Do it.")
    async with connected(f"{serve(registry, auth=False).url}/mcp", protocol) as client:
        pages = [await client.list_tools()]
        registry.unregister(pages[0].tools[-1].name)
        while pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
        with pytest.raises(MCPError, match="no such cursor"):
            await client.list_tools(cursor="nonsense")
    assert [tool.name for page in pages for tool in page.tools] == [*wanted, "get_call_result"]
    assert len(pages) == 4
    assert protocol == LEGACY or {page.cache_scope for page in pages} == {"private"}


@pytest.mark.parametrize("query", ["", "?on_demand=true"])
async def test_calls_never_change_the_list(serve, query):
    limits, selection = Limits(breaker_failures=1, result_chars=5), Selection(resident_after_calls=1)
    with ToolRegistry(limits=limits, selection=selection) as registry:
        add(registry, "long_winded")
        registry.register(lambda: 1 / 0, name="broken", description="Fail.", resident=True)
        async with connected(f"{serve(registry, auth=False).url}/mcp{query}", MODERN) as client:
            before = await names(client)
            assert "truncated" in (await registry.aexecute("long_winded")).text
            assert [status(await client.call_tool("broken")) for _ in range(2)] == ["error", "unavailable"]
            assert await names(client) == before


async def test_a_large_catalog_is_searched_and_called_on_demand(registry, serve, protocol):
    add(registry, "clock", resident=True)
    add(registry, "refund", "为订单退款。")
    add(registry, "refund_all", "为所有订单退款。", roles=["boss"])
    async with connected(f"{serve(registry, auth=False).url}/mcp?on_demand=true", protocol) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(listed) == ["clock", "search_tools", "call_tool", "get_call_result"]
        assert listed["call_tool"].annotations.destructive_hint
        found = text(await client.call_tool("search_tools", {"query": "退款"}))
        assert '"refund"' in found and "refund_all" not in found
        assert text(await client.call_tool("call_tool", {"name": "refund"})) == "ran refund"
        assert status(await client.call_tool("call_tool", {"name": "refund_all"})) == "not_found"
        assert status(await client.call_tool("call_tool", {"tool": "refund"})) == "invalid"
        with pytest.raises(MCPError, match="search_tools"):
            await client.call_tool("refund")


async def test_a_listener_hears_of_changes_to_its_own_list_only(registry, serve):
    add(registry, "open")
    server = serve(registry)
    async with (
        connected(f"{server.url}/mcp", MODERN, server.key("boss")) as boss,
        connected(f"{server.url}/mcp", MODERN, server.key()) as clerk,
        boss.listen(tools_list_changed=True) as for_boss,
        clerk.listen(tools_list_changed=True) as for_clerk,
    ):
        add(registry, "secret", roles=["boss"])
        await anext(for_boss)
        assert "secret" in await names(boss)
        server.service._life[0].get_loop().call_soon_threadsafe(server.service.drain)
        assert [event async for event in for_clerk] == []  # Which also shows that a drain ends the stream.


async def test_a_listener_hears_that_its_scene_was_redefined(registry, serve):
    add(registry, "look_up", group="orders")
    add(registry, "deploy", group="ops")
    registry.add_scene("客服", ["orders"])
    async with (
        connected(f"{serve(registry, auth=False).url}/mcp/客服", MODERN) as client,
        client.listen(tools_list_changed=True) as notices,
        asyncio.timeout(10),
    ):
        await asyncio.sleep(0.2)  # Or the notices of the first list could pass for this one.
        registry.add_scene("客服", ["ops"])
        await anext(notices)
        assert await names(client) == ["deploy", "get_call_result"]


async def test_an_older_client_hears_of_changes_on_its_standing_stream(registry, serve):
    add(registry, "open")
    heard = asyncio.Event()

    async def hear(message):
        if isinstance(message, ToolListChangedNotification):
            heard.set()

    async with connected(f"{serve(registry, auth=False).url}/mcp", LEGACY, message_handler=hear) as client:
        assert client.server_capabilities.tools.list_changed
        async with asyncio.timeout(30):
            while not heard.is_set():  # Its stream opens some time after the handshake.
                (registry.disable if registry.get("open").enabled else registry.enable)("open")
                await asyncio.sleep(0.1)
