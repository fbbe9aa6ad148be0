"""One client against other people's real servers, directly and through the gateway.

`comparable` takes out the differences that docs/gateway.md lists, and no others.
"""

import asyncio
import re
import subprocess

import pytest
from mcp import StdioServerParameters
from mcp.shared.subscriptions import ResourceUpdated
from mcp_types import (
    ElicitationCapability,
    ElicitResult,
    PromptReference,
    ResourceTemplateReference,
    ResourceUpdatedNotification,
)

from tests.server.insides import normalised
from tests.server.mcp.clients import LEGACY, MODERN, connected
from tests.server.serving import served
from tests.sources.upstreams import installed, open_gateway

pytestmark = pytest.mark.anyio

DOCUMENT = "demo://resource/static/document/features.md"
CALLS = {
    "everything": [
        ("echo", {"message": "你好"}),
        ("get-sum", {"a": 1, "b": 2}),
        ("get-tiny-image", {}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 2}),
        ("get-resource-reference", {"resourceType": "Text", "resourceId": 1}),
        ("get-structured-content", {"location": "Chicago"}),
        ("trigger-elicitation-request", {}),
    ],
    "filesystem": [
        ("read_text_file", {"path": "说明.txt"}),
        ("read_text_file", {"path": "absent.txt"}),
        ("read_media_file", {"path": "dot.png"}),
        ("list_directory", {"path": "."}),
        ("write_file", {"path": "说明.txt", "content": "第一行\n"}),
    ],
    "git": [
        ("git_status", {"repo_path": "."}),
        ("git_log", {"repo_path": "."}),
        ("git_show", {"repo_path": ".", "revision": "absent"}),
    ],
}


@pytest.fixture(scope="module", params=list(CALLS))
def real(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("real")
    (work := folder / "work").mkdir()
    (work / "说明.txt").write_text("第一行\n", encoding="utf-8")
    (work / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    if name == "git":
        command = [installed("python/bin/mcp-server-git")]
        for words in ("init -q", "add .", "-c user.name=Ann -c user.email=ann@example.com commit -qm 开始"):
            subprocess.run(["git", *words.split()], cwd=work, check=True)
    else:
        command = [
            installed(f"node/node_modules/.bin/mcp-server-{name}"),
            "stdio" if name == "everything" else ".",
        ]
    source = {"command": command, "cwd": str(work), "connect_timeout_seconds": 60}
    # With no approvals, so that nothing waits.
    with (
        open_gateway(folder, {"up": source}, policy={"threshold": "never"}) as registry,
        served(registry, auth=False) as server,
    ):
        yield name, StdioServerParameters(command=command[0], args=command[1:], cwd=work), f"{server.url}/mcp"


def comparable(result):
    data = result.model_dump(by_alias=True, mode="json", exclude_none=True)
    for key in ("resultType", "ttlMs", "cacheScope", "execution"):
        data.pop(key, None)
    meta = data.pop("_meta", {})
    data["_meta"] = {
        k: v for k, v in meta.items() if not k.startswith(("toolcrib/", "io.modelcontextprotocol/"))
    }
    if "inputSchema" in data:
        data["inputSchema"] = normalised(data["inputSchema"])
        if not data["inputSchema"]["properties"]:
            data["inputSchema"].pop("additionalProperties", None)
    return (
        re.sub(r"up__|\d+:\d\d:\d\d", "", repr(sorted(data.items(), key=repr))) if "content" in data else data
    )


async def survey(client, name, prefix):
    tools = [tool for tool in (await client.list_tools()).tools if tool.name != "get_call_result"]
    seen = {tool.name.removeprefix(prefix): comparable(tool) | {"name": ""} for tool in tools}
    for number, (tool, arguments) in enumerate(CALLS[name]):
        seen[number] = comparable(await client.call_tool(prefix + tool, arguments))
    if name == "everything":
        prompts = (await client.list_prompts()).prompts
        seen["prompts"] = [comparable(each) | {"name": each.name.removeprefix(prefix)} for each in prompts]
        template = ResourceTemplateReference(uri="demo://resource/dynamic/text/{resourceId}")
        answers = [
            await client.list_resources(),
            await client.list_resource_templates(),
            await client.read_resource(DOCUMENT),
            await client.get_prompt(f"{prefix}args-prompt", {"city": "北京"}),
            await client.complete(template, {"name": "resourceId", "value": "1"}),
            await client.complete(
                PromptReference(name=f"{prefix}completable-prompt"), {"name": "department", "value": "E"}
            ),
        ]
        seen["others"] = list(map(comparable, answers))
    return seen


async def test_a_real_server_looks_the_same_through_the_gateway(real):
    name, program, url = real
    forms = []

    async def fill_in(context, params):
        forms.append((params.message, params.requested_schema))
        fields = params.requested_schema["properties"]
        defaults = {key: each["default"] for key, each in fields.items() if "default" in each}
        return ElicitResult(action="accept", content=defaults | {"name": "张三"})

    user = {"elicitation_callback": fill_in, "elicitation_capabilities": ElicitationCapability(form={})}
    async with connected(program, LEGACY, **user) as client:
        direct, instructions = await survey(client, name, ""), client.instructions
    for protocol in (LEGACY, MODERN):
        async with connected(url, protocol, **user) as client:
            assert await survey(client, name, "up__") == direct
            assert client.instructions == (instructions and f"# up__*\n\n{instructions}")
    assert forms == (forms[:1] * 3 if name == "everything" else [])


@pytest.mark.filterwarnings("ignore:resources/subscribe is removed")
@pytest.mark.parametrize("real", ["everything"], indirect=True)
async def test_a_subscriber_hears_that_a_resource_has_changed(real):
    heard = asyncio.Event()

    async def note(message):
        if isinstance(message, ResourceUpdatedNotification) and message.params.uri == DOCUMENT:
            heard.set()

    async with (
        asyncio.timeout(30),
        connected(real[2], LEGACY, message_handler=note) as older,
        connected(real[2], MODERN) as newer,
        newer.listen(resource_subscriptions=[DOCUMENT]) as notices,
    ):
        await older.subscribe_resource(DOCUMENT)
        await newer.call_tool("up__toggle-subscriber-updates")
        assert await anext(notices) == ResourceUpdated(DOCUMENT)
        await heard.wait()
        await newer.call_tool("up__toggle-subscriber-updates")
