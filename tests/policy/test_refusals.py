"""A refusal tells the truth, and a tool that a caller could never call is not shown."""

import asyncio

import pytest

import toolcrib
from tests.server.mcp.clients import MODERN, connected, names
from tests.server.serving import served
from toolcrib import Policy, Principal, Require, ToolRegistry


def refusal(after, that=None, **options):
    entry = Require(tool="refund", after=after, same="id", that=that, message="Not yours.")
    with ToolRegistry(policy=Policy(require=[entry])) as registry:
        registry.register(lambda id: {}, name="look", **options)
        registry.register(lambda id: {}, name="edit")
        registry.register(lambda id: {}, name="cancel", risk="high")
        registry.register(lambda id: {}, name="refund")
        return registry.conversation().execute("refund", {"id": 7}).text


def test_the_message_is_given_only_where_the_condition_is_false():
    assert refusal("look", "earlier.result.is_own") == "Call look with id 7 first."
    assert refusal("look") == "Call look with id 7 first. Not yours."


def test_a_refusal_names_only_tools_that_read():
    that = "earlier.result.is_own"
    assert refusal(["cancel", "refund", "look"], that) == "Call look with id 7 first."
    assert refusal(["edit", "look"], that, read_only=True) == "Call look with id 7 first."
    assert (
        refusal("cancel", that)
        == "This call is allowed only after another with id 7, which has not been made."
    )


@pytest.fixture
def registry():
    entries = [
        Require(tool="salaries", that="is_payroll"),
        Require(label="eu", that="caller.attributes.region in tool.labels"),
        Require(tool="never", that=False),
        Require(tool="trial", that=False, enforce=False),
        Require(tool="depends", that="is_payroll || args.n < 5"),
        Require(tool="later", seen="eu", that=False),
    ]
    policy = Policy(variables={"is_payroll": "caller.id.endsWith('ida')"}, require=entries)
    with ToolRegistry(policy=policy) as registry:
        for name in ("salaries", "gdpr", "never", "trial", "depends", "later"):
            registry.register(
                lambda n=0: n, name=name, labels=["eu"] * (name == "gdpr"), description="Export data."
            )
        yield registry


OPEN = ["depends", "later", "trial"]
CALLERS = [
    (Principal("ida"), [*OPEN, "salaries"]),
    (Principal("tom", attributes={"region": "eu"}), [*OPEN, "gdpr"]),
    (Principal("tom", attributes={"region": "cn"}), OPEN),
]


def test_a_tool_that_is_always_denied_is_neither_listed_nor_found_here_or_through_a_server(registry):
    with served(registry) as server, toolcrib.connect(server.url, api_key=server.key("delegate")) as remote:
        for backend in (registry, remote):
            for caller, expected in CALLERS:
                for tools in (
                    backend.tools(principal=caller),
                    backend.select("export data", principal=caller),
                ):
                    assert sorted(tool.name for tool in tools) == sorted(expected)
        assert server.client().get("/v1/tools/salaries").status_code == 404
    assert registry.execute("salaries").status == "denied"


def test_mcp_clients_with_the_same_roles_get_their_own_lists(registry):
    async def listed(url, key):
        async with connected(f"{url}/mcp", MODERN, key) as client:
            return await names(client)

    with served(registry) as server:
        lists = [asyncio.run(listed(server.url, server.key(name=name))) for name in ("ida", "tom")]
    assert ["salaries" in each for each in lists] == [True, False]
