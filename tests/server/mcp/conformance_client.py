"""The gateway as the conformance suite's client: it imports the server at a URL, and calls what it lists."""

import json
import os
import sys
from pathlib import Path

from toolcrib import ToolRegistry

SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}

Path("toolcrib.toml").write_text(f'store = ":memory:"\n[sources.up]\nurl = "{sys.argv[-1]}"\nrisk = "low"\n')
wanted = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
with ToolRegistry.from_config("toolcrib.toml") as registry:
    calls = [(f"up__{call['name']}", call["arguments"]) for call in wanted or ()] or [
        (
            tool.name,
            {key: SAMPLES.get(each.get("type")) for key, each in tool.parameters["properties"].items()},
        )
        for tool in registry.tools()
    ]
    for name, arguments in calls:
        print(registry.execute(name, arguments))
