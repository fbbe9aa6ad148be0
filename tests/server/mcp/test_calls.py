import asyncio
import base64
import threading
from dataclasses import replace

import pytest
from mcp_types import Implementation

from tests.server.insides import fast_path
from tests.server.mcp.clients import LEGACY, MODERN, call_id, connected, post, status, text
from tests.support import eventually
from toolcrib import Context, Media

pytestmark = pytest.mark.anyio


@pytest.fixture
def url(registry, serve):
    return f"{serve(registry, auth=False).url}/mcp"


async def test_a_call_is_repaired_or_refused_as_through_any_door(registry, url, protocol):
    @registry.tool
    def double(n: int) -> int:
        """Double it."""
        return 2 * n

    async with connected(url, protocol) as client:
        repaired = await client.call_tool("double", {"n": "21"})
        refused = await client.call_tool("double", {"n": "many"})
        registry.disable("double")
        disabled = await client.call_tool("double", {"n": 1})
    assert (text(repaired), repaired.is_error) == ("42", False)
    assert registry.result(call_id(repaired)).value == 42
    assert (status(refused), refused.is_error) == ("invalid", True)
    assert (status(disabled), disabled.is_error) == ("unavailable", True)


async def test_data_and_images_come_as_such(registry, url, protocol):
    values = {"object": {"城市": "北京", "rain": None}, "list": [1], "text": "{}"}
    values["image"] = ["A chart.", Media(b"\x89PNG", "image/png")]

    @registry.tool
    def give(kind: str):
        """Give a value."""
        return values[kind]

    async with connected(url, protocol) as client:
        got = {kind: await client.call_tool("give", {"kind": kind}) for kind in values}
    assert got["object"].structured_content == values["object"] and "北京" in text(got["object"])
    assert got["list"].structured_content == ([1] if protocol == MODERN else None)
    assert got["text"].structured_content is None
    image = got["image"].content[1]
    assert (base64.b64decode(image.data), image.mime_type) == (b"\x89PNG", "image/png")


async def test_gemini_cli_gets_an_object_beside_text_that_is_other_json(registry, url):
    registry.register(lambda value: value, name="echo")
    values = [42, [1], "null", "plain", {"a": 1}]
    for name, expected in (
        ("gemini-cli-mcp-client", [{"result": 42}, {"result": [1]}, {"result": None}, None, {"a": 1}]),
        ("another", [None, None, None, None, {"a": 1}]),
    ):
        async with connected(url, LEGACY, client_info=Implementation(name=name, version="1")) as client:
            results = [await client.call_tool("echo", {"value": value}) for value in values]
        assert [each.structured_content for each in results] == expected
        assert list(map(text, results)) == ["42", "[1]", "null", "plain", '{"a":1}']


async def test_structured_content_holds_nothing_that_was_masked_or_cut(registry, url):
    registry.register(lambda: {"phone": "13800138000"}, name="customer")
    registry.register(lambda: {"rows": "x" * 100}, name="report", max_result_chars=80)

    @registry.use
    async def mask(call, next):
        result = await next(call)
        return replace(result, text=result.text.replace("13800138000", "138****8000"))

    async with connected(url, MODERN) as client:
        assert (await client.call_tool("customer")).structured_content == {"phone": "138****8000"}
        cut = await client.call_tool("report")
        assert cut.structured_content is None
        rest = await client.call_tool("get_call_result", {"id": call_id(cut), "offset": 80})
    assert text(rest) == "x" * 29 + '"}'


async def test_progress_only_grows_and_comes_before_the_result(registry, url, protocol):
    @registry.tool
    def work(context: Context) -> str:
        """Work."""
        for done in (1, 2, 2, float("nan"), 1, 3):
            context.progress(done, 3, "处理中")
        return "done"

    seen = []

    async def note(*report):
        seen.append(report)

    async with connected(url, protocol) as client:
        assert text(await client.call_tool("work", progress_callback=note)) == "done"
        await asyncio.to_thread(eventually, lambda: len(seen) >= 3)
    assert seen == [(1, 3, "处理中"), (2, 3, "处理中"), (3, 3, "处理中")]


@pytest.mark.parametrize("wants_progress", [False, True])
async def test_cancelling_stops_the_handler_and_is_on_record(registry, url, protocol, wants_progress):
    started, stopped = threading.Event(), threading.Event()

    @registry.tool
    async def slow() -> None:
        """Wait."""
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    async def ignore(*_):
        pass

    async with connected(url, protocol) as client:
        call = asyncio.create_task(
            client.call_tool("slow", progress_callback=ignore if wants_progress else None)
        )
        assert await asyncio.to_thread(started.wait, 15)
        call.cancel()
        assert await asyncio.to_thread(stopped.wait, 15)
    assert [record.status for record in eventually(registry.audit.query)] == ["unknown"]


async def test_a_slow_call_keeps_its_connection_open_with_pings(registry, serve, monkeypatch):
    monkeypatch.setattr(fast_path, "PING_SECONDS", 0.01)

    @registry.tool
    async def slow() -> str:
        """Wait."""
        await asyncio.sleep(0.06)
        for _ in range(10):
            await asyncio.sleep(0.01)
        return "第一行\n第二行"

    server = serve(registry, auth=False)
    assert post(server.client_with(), "tools/call", {"name": "slow"}).text.startswith(": ping")
    async with connected(f"{server.url}/mcp", MODERN) as client:
        assert text(await client.call_tool("slow")) == "第一行\n第二行"
