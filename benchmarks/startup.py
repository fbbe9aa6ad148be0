"""Start-up cost beside the peers: CPU time of fresh processes, all in one run.

    python benchmarks/startup.py [--rounds 5] [--tools 1000] [--definitions 100000]

Every library is given the same generated module of functions, with a Google docstring and three parameters
each: once with plain hints, once with `Field` constraints that differ from tool to tool. Each tool is taken
as far as its JSON Schema. A figure is the median of the rounds, after a round that writes the bytecode.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

# For each library: its set-up, and how it defines the function `f`.
LIBRARIES = {
    "toolcrib": ("from toolcrib import ToolRegistry; r = ToolRegistry()", "r.register(f).parameters"),
    "fastmcp": ("from fastmcp import FastMCP; r = FastMCP('x')", "r.tool(f)"),
    "mcp": ("from mcp.server.mcpserver import MCPServer; r = MCPServer('x')", "r.add_tool(f)"),
    "pydantic-ai": ("from pydantic_ai import Tool", "Tool(f).function_schema.json_schema"),
    "openai-agents": ("from agents import function_tool", "function_tool(f).params_json_schema"),
    "langchain-core": ("from langchain_core.tools import tool", "tool(f, parse_docstring=True).args"),
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_TELEMETRY_MODE": "off",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
HINTS = {
    "plain": ("", "query: str, limit: int = 10, tags: list[str] | None = None"),
    "constrained": (
        "from typing import Annotated\nfrom pydantic import Field\n",
        "query: Annotated[str, Field(pattern='^Q{n}')], limit: Annotated[int, Field(ge=1, le={n} + 10)]"
        " = 10, tags: list[str] | None = None",
    ),
}
FUNCTION = '''
def search_{n}({parameters}) -> str:
    """Search shelf {n} of the catalog.

    Args:
        query: What to look for.
        limit: The most results to give.
        tags: Only products with these tags.
    """
    return query
'''
DEFINE = """
import time
{setup}
import {module} as module
first, *rest = [f for name, f in vars(module).items() if name.startswith("search_")]
kept = [{define} for f in [first]]
start = time.process_time()
kept += [{define} for f in rest]
print(time.process_time() - start)
"""
REGISTER = """
import time
from toolcrib import ToolRegistry
registry = ToolRegistry()
start = time.process_time()
for n in range({count}):
    properties = {{"query": {{"type": "string"}}, "limit": {{"type": "integer", "maximum": n}}}}
    parameters = {{"type": "object", "properties": properties, "required": ["query"]}}
    about = {{"name": f"search_{{n}}", "description": f"Search shelf {{n}}."}}
    registry.register(about | {{"parameters": parameters}})
print(time.process_time() - start)
"""
HELP = "import sys; from toolcrib.cli import main; sys.argv = ['toolcrib', '--help']; main()"


def run(program, folder):
    """The CPU seconds of a whole process, and what it printed."""
    environment = os.environ | QUIET
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"This program failed:\n{program}\n{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def write_functions(path, hints, count):
    imports, parameters = HINTS[hints]
    functions = (FUNCTION.format(n=n, parameters=parameters.format(n=n)) for n in range(count))
    path.write_text(imports + "".join(functions), encoding="utf-8")


def one_round(folder, tools):
    """Yields the measure, the library and the seconds. With no `tools`, only what needs bytecode is run."""
    for library, (setup, define) in LIBRARIES.items():
        program = HELP if library == "toolcrib" else setup.partition(";")[0]
        yield "toolcrib --help, against a peer's import", library, run(program, folder)[0]
        for hints in HINTS:
            program = DEFINE.format(setup=setup, define=define, module=f"one_{hints}")
            yield f"import and define one tool, {hints}", library, run(program, folder)[0]
            if tools:
                program = DEFINE.format(setup=setup, define=define, module=f"many_{hints}")
                yield f"define {tools:,} more tools, {hints}", library, float(run(program, folder)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tools", type=int, default=1000)
    parser.add_argument("--definitions", type=int, default=100_000)
    settings = parser.parse_args()
    times = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        for hints in HINTS:
            write_functions(Path(folder, f"one_{hints}.py"), hints, 1)
            write_functions(Path(folder, f"many_{hints}.py"), hints, settings.tools + 1)
        list(one_round(folder, 0))
        for _ in range(settings.rounds):
            for measure, library, seconds in one_round(folder, settings.tools):
                times[measure][library].append(seconds)
        registering = float(run(REGISTER.format(count=settings.definitions), folder)[1])
    print(f"| CPU seconds | {' | '.join(LIBRARIES)} | against the quickest peer |")
    print("|---" * (len(LIBRARIES) + 2) + "|")
    for measure, by_library in times.items():
        ours, *peers = figures = [median(by_library[library]) for library in LIBRARIES]
        print(f"| {measure} | {' | '.join(f'{s:.2f}' for s in figures)} | {ours / min(peers):.2f} |")
    print(f"\n{settings.definitions:,} JSON definitions register in {registering:.1f} CPU seconds.")


if __name__ == "__main__":
    main()
