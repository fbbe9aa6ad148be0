"""An MCP server for the gateway's tests, on whichever SDK runs it: 1.x speaks only the older protocol.

Usage: mcp_upstream.py FOLDER [PORT TRANSPORT]. It lists the tools in FOLDER/tools.json, forty to a page.
"""

import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server

FOLDER = Path(sys.argv[1])
PAGE = 40
FIELDS = {"city": {"type": "string"}, "nights": {"type": "integer", "default": 1}}
FORM = {"type": "object", "properties": FIELDS, "required": ["city"]}


def told(reply):
    data = {"action": reply.action, "content": reply.content}
    return types.CallToolResult.model_validate({"content": [], "structuredContent": data})


def page(cursor):
    tools, start = json.loads((FOLDER / "tools.json").read_text()), int(cursor or 0)
    more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
    return types.ListToolsResult.model_validate({"tools": tools[start : start + PAGE], **more})


async def act(name, arguments, request, progress, announce):
    answer = {"content": []}
    match name:
        case "reply":
            answer = arguments["result"]
        case "about":
            headers = dict(request.headers) if request else {}
            answer["structuredContent"] = {"pid": os.getpid(), "env": dict(os.environ), "headers": headers}
            print("my environment:", dict(os.environ).get("API_TOKEN"), file=sys.stderr, flush=True)
        case "count":
            for done in (1, 2):
                await progress(done, 2, f"第{done}步")
            await anyio.sleep(0.05)
        case "hang":
            try:
                (FOLDER / "started").touch()
                await anyio.sleep_forever()
            finally:
                (FOLDER / "cancelled").touch()
        case "crash":
            os._exit(1)
        case "announce":
            await announce()
        case _:
            answer["structuredContent"] = {"name": name, "arguments": arguments}
    return types.CallToolResult.model_validate(answer)


def on_sdk_1():
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
    from starlette.applications import Starlette
    from starlette.routing import Mount

    class Announcing(Server):
        def create_initialization_options(self):
            return super().create_initialization_options(NotificationOptions(tools_changed=True))

    server = Announcing("upstream")

    async def list_tools(request):
        return types.ServerResult(page(request.params and request.params.cursor))

    async def call_tool(request):
        context = server.request_context

        async def progress(*report):
            token, origin = context.meta.progressToken, context.request_id
            await context.session.send_progress_notification(token, *report, related_request_id=origin)

        name, arguments = request.params.name, request.params.arguments
        if name == "ask":
            reply = await context.session.elicit(arguments["message"], FORM, context.request_id)
            return types.ServerResult(told(reply))
        announce = context.session.send_tool_list_changed
        return types.ServerResult(await act(name, arguments, context.request, progress, announce))

    server.request_handlers |= {types.ListToolsRequest: list_tools, types.CallToolRequest: call_tool}
    manager = StreamableHTTPSessionManager(server)
    return server, Starlette(routes=[Mount("/", manager.handle_request)], lifespan=lambda _: manager.run())


def on_sdk_2():
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

    bus = InMemorySubscriptionBus()

    async def list_tools(context, params):
        return page(params and params.cursor)

    async def call_tool(context, params):
        if params.name == "ask":
            if params.request_state == "asked":
                return told(params.input_responses["where"])
            form = {"message": params.arguments["message"], "requestedSchema": FORM}
            asking = {"where": {"method": "elicitation/create", "params": form}}
            return types.InputRequiredResult.model_validate(
                {"inputRequests": asking, "requestState": "asked"}
            )
        progress, announce = context.session.report_progress, lambda: bus.publish(ToolsListChanged())
        return await act(params.name, params.arguments, context.request, progress, announce)

    handlers = {"on_list_tools": list_tools, "on_call_tool": call_tool}
    server = Server("upstream", on_subscriptions_listen=ListenHandler(bus), **handlers)
    return server, server.streamable_http_app()


def over_sse(server):
    """At /mcp, so that nothing in the URL tells the transport."""
    from mcp.server.sse import SseServerTransport
    from starlette.responses import Response

    transport = SseServerTransport("/messages/")

    async def app(scope, receive, send):
        if scope["path"] == "/messages/":
            await transport.handle_post_message(scope, receive, send)
        elif scope["method"] != "GET":
            await Response(status_code=405)(scope, receive, send)
        else:
            async with transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())

    return app


async def over_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    server, app = on_sdk_1() if version("mcp").startswith("1.") else on_sdk_2()
    if len(sys.argv) > 2:
        import uvicorn

        app = over_sse(server) if sys.argv[3] == "sse" else app
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
    else:
        anyio.run(over_stdio, server)
