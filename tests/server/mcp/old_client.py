"""Run by the 1.x SDK: lists and calls over HTTP, then over stdio, and prints what it saw."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamablehttp_client


async def accept(context, params):
    return types.ElicitResult(action="accept", content={})


async def use(transport):
    async with transport as streams, ClientSession(*streams[:2], elicitation_callback=accept) as session:
        await session.initialize()
        names = [tool.name for tool in (await session.list_tools()).tools]
        counted = await session.call_tool("count", {"text": "你好"})
        saved = await session.call_tool("save", {"note": "hi"})
        print(json.dumps([names, counted.structuredContent, saved.content[0].text]))


url, key, command, *arguments = sys.argv[1:]
asyncio.run(use(streamablehttp_client(url, {"Authorization": f"Bearer {key}"})))
asyncio.run(use(stdio_client(StdioServerParameters(command=command, args=arguments))))
