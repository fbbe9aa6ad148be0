"""A stdio MCP server that remembers notes. Plain JSON-RPC, so that twenty of it start in a moment.

Usage: stateful_upstream.py FOLDER. It refuses to start while FOLDER/broken exists.
"""

import json
import os
import sys
import time

NOTES = []
ANYTHING = {"type": "object", "additionalProperties": True}


def note(text="", seconds=0, crash=False):
    if crash:
        os._exit(1)
    time.sleep(seconds)
    NOTES.extend([text] if text else [])
    return {"content": [], "structuredContent": {"notes": NOTES, "pid": os.getpid()}}


def result(method, params):
    match method:
        case "initialize":
            has = {"tools": {}, "resources": {"subscribe": True}}
            info = {"name": "notes", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": has, "serverInfo": info}
        case "tools/list":
            return {"tools": [{"name": "note", "description": "Keep a note.", "inputSchema": ANYTHING}]}
        case "tools/call":
            return note(**params["arguments"])
        case "resources/list":
            return {"resources": [{"uri": f"note://{name}", "name": name} for name in ["all", *NOTES]]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": ",".join(NOTES)}]}
    return None


if os.access(f"{sys.argv[1]}/broken", os.F_OK):
    sys.exit("the profile is locked")
for request in map(json.loads, sys.stdin):
    if "id" in request:
        found = result(request["method"], request.get("params"))
        answer = {"result": found} if found else {"error": {"code": -32601, "message": "No such method."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
