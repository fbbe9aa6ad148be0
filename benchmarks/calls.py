"""What one guarded call costs, beside the peers' unguarded ones; and whether memory stays flat.

Ours checks a role, counts a rate limit, validates, and writes a sealed SQLite record. Times are the
CPU time of the whole process, so the audit writer's thread is included. Contestants take turns, and
each one's median round is reported. In the first two rows each call goes to one of 300 tools, and ours
comes from one of 5,000 callers, at random.

    python benchmarks/calls.py [--memory] [--short]
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from toolcrib import Principal, ToolRegistry

os.environ.update(
    DO_NOT_TRACK="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
    FASTMCP_TELEMETRY_MODE="off",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    HF_HUB_DISABLE_TELEMETRY="1",
)

RAW = '{"city": "Hangzhou", "days": 3, "metric": true}'
ANN = Principal("ann", roles=["support"])
GUARDS = {"roles": ["support"], "rate_limit": "1000000000/minute"}
AUDIT_KEY = "a key for the benchmarks"
TOOLS, CALLERS = 300, 5000
SPREAD = f"{TOOLS} tools"


def forecast(city: str, days: int, metric: bool) -> str:
    """Get the forecast for a city.

    Args:
        city: The city's name.
        days: How far ahead to look.
        metric: Whether to use Celsius.
    """
    return f"{city}: {days} sunny days"


async def aforecast(city: str, days: int, metric: bool) -> str:
    """Get the forecast for a city.

    Args:
        city: The city's name.
        days: How far ahead to look.
        metric: Whether to use Celsius.
    """
    return f"{city}: {days} sunny days"


def guarded(store, others=8):
    registry = ToolRegistry(store, audit_key=AUDIT_KEY)
    registry.register_all([forecast, aforecast], **GUARDS)
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    registry.register_all(
        [{"name": f"tool_{i}", "description": "", "parameters": schema} for i in range(others)]
    )
    return registry


def ours(registry, kind):
    async def run(count):
        for _ in range(count):
            if kind == "sync":
                result = registry.execute("forecast", RAW, principal=ANN)
            else:
                result = await registry.aexecute("aforecast", RAW, principal=ANN)
        assert result.status == "ok", result
        registry.audit.query(limit=1)  # It writes the records that wait, so that their cost is counted.

    return run


def ours_spread(registry):
    dice = random.Random(1)
    names = [registry.register(aforecast, name=f"forecast_{n}", **GUARDS).name for n in range(TOOLS)]
    callers = [Principal(f"user-{dice.getrandbits(64):x}", roles=["support"]) for _ in range(CALLERS)]

    async def run(count):
        for name, caller in zip(dice.choices(names, k=count), dice.choices(callers, k=count), strict=True):
            result = await registry.aexecute(name, RAW, principal=caller)
        assert result.status == "ok", result
        registry.audit.query(limit=1)

    return run


def openai_agents_spread():
    from agents import function_tool
    from agents.tool_context import ToolContext

    dice = random.Random(1)
    tools = [function_tool(aforecast, name_override=f"forecast_{n}") for n in range(TOOLS)]

    async def run(count):
        for tool in dice.choices(tools, k=count):
            context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=RAW)
            result = await tool.on_invoke_tool(context, RAW)
        assert "sunny" in result, result

    return run


def looped(call, *, awaited=True):
    async def run(count):
        for _ in range(count):
            result = await call() if awaited else call()
        assert "sunny" in str(result), result

    return run


def openai_agents(function, *, reuse_context=False):
    """A `ToolContext` holds one call's id and arguments, so that library's runner makes one for each call."""
    from agents import function_tool
    from agents.tool_context import ToolContext

    def new_context():
        return ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=RAW)

    tool = function_tool(function)
    kept = new_context()
    return looped(lambda: tool.on_invoke_tool(kept if reuse_context else new_context(), RAW))


def other_peers(function):
    """Each is given JSON text, as we are. One that wants a mapping has it parsed first."""
    import smolagents
    import toolregistry
    from fastmcp import FastMCP
    from langchain_core.tools import tool
    from mcp.server import MCPServer

    sdk, fast, plain = MCPServer("bench"), FastMCP("bench"), toolregistry.ToolRegistry()
    chain, name = tool(function), function.__name__
    sdk.add_tool(function)
    fast.tool(function)
    plain.register(function)
    peers = {
        "mcp": looped(lambda: sdk.call_tool(name, json.loads(RAW))),
        "fastmcp": looped(lambda: fast.call_tool(name, json.loads(RAW))),
        "pydantic-ai": pydantic_ai(function),
    }
    if function is aforecast:
        return peers | {
            "langchain-core": looped(lambda: chain.ainvoke(json.loads(RAW))),
            "toolregistry": looped(lambda: plain.ainvoke(name, json.loads(RAW))),
        }
    agent = smolagents.ToolCallingAgent([smolagents.tool(function)], smolagents.Model())
    return peers | {
        "langchain-core": looped(lambda: chain.invoke(json.loads(RAW)), awaited=False),
        "toolregistry": looped(lambda: plain.invoke(name, json.loads(RAW)), awaited=False),
        "smolagents (types only)": looped(
            lambda: agent.execute_tool_call(name, json.loads(RAW)), awaited=False
        ),
    }


def pydantic_ai(function):
    from pydantic_ai import FunctionToolset, RunContext, RunUsage
    from pydantic_ai.messages import ToolCallPart
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = asyncio.run(ToolManager(FunctionToolset([function])).for_run_step(context))
    return looped(lambda: manager.handle_call(ToolCallPart(function.__name__, RAW, "1")))


def race(contestants, rounds=15):
    """Microseconds a call, by name. `contestants` gives each one's runner and its calls a round."""

    async def main():
        times = {name: [] for name in contestants}
        chance = random.Random(0)
        for _ in range(rounds + 1):
            # Shuffled, since whoever follows a slow peer pays for what that one left behind.
            for name, (run, count) in chance.sample(list(contestants.items()), len(contestants)):
                began = time.process_time()
                await run(count)
                times[name].append((time.process_time() - began) / count * 1e6)
        return {
            name: statistics.median(each[1:]) for name, each in times.items()
        }  # The first round warms up.

    return asyncio.run(main())


def against_openai_agents(registry):
    return {
        f"toolcrib, {SPREAD}": (ours_spread(registry), 10_000),
        f"openai-agents, {SPREAD}": (openai_agents_spread(), 5000),
        "toolcrib, async": (ours(registry, "async"), 10_000),
        "toolcrib, sync": (ours(registry, "sync"), 10_000),
        "openai-agents, async": (openai_agents(aforecast), 5000),
        "openai-agents, sync": (openai_agents(forecast), 1000),
    }


def report(times):
    for name, micros in times.items():
        print(f"{name:<34}{micros:8.1f} µs")
    for kind, most in ((SPREAD, 1.0), ("async", 0.7), ("sync", 0.2)):
        ratio = times[f"toolcrib, {kind}"] / times[f"openai-agents, {kind}"]
        print(f"toolcrib against openai-agents, {kind}: {ratio:.2f} times (at most {most})")


def short(folder):
    with guarded(folder / "small.db") as registry:
        report(race(against_openai_agents(registry)))


def speed(folder):
    with guarded(folder / "small.db") as small, guarded(folder / "large.db", others=99_998) as large:
        contestants = against_openai_agents(small)
        contestants["openai-agents, async, one context"] = (
            openai_agents(aforecast, reuse_context=True),
            5000,
        )
        contestants["toolcrib at 100,000 tools, async"] = (ours(large, "async"), 10_000)
        for kind, function in (("async", aforecast), ("sync", forecast)):
            contestants |= {f"{name}, {kind}": (run, 300) for name, run in other_peers(function).items()}
        times = race(contestants)
    report(times)
    growth = times["toolcrib at 100,000 tools, async"] / times["toolcrib, async"]
    print(f"100,000 tools against 310: {growth:.2f} times (at most 1.2)")


def memory(folder):
    def resident_mib():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    for label, store in (("SQLite", folder / "memory.db"), ("in memory", None)):
        with guarded(store) as registry:
            readings = []
            for _ in range(10):
                asyncio.run(ours(registry, "sync")(100_000))
                readings.append(f"{resident_mib():.0f}")
        print(f"{label}: MiB resident after each 100,000 calls: {' '.join(readings)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="make a million calls and watch memory")
    parser.add_argument("--short", action="store_true", help="race openai-agents alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (memory if options.memory else short if options.short else speed)(Path(scratch))
