import json
import threading

import pytest

from toolcrib import Context, Principal, Selection

ANN = Principal("ann", roles=["support"])


def reply(*calls, finish_reason="tool_calls"):
    tool_calls = [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for n, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": None, "tool_calls": tool_calls}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def found(tools, query, **more):
    return [entry["name"] for entry in tools.execute("search_tools", {"query": query, **more}).value]


@pytest.fixture
def shop(stocked):
    registry = stocked()

    @registry.tool(group="orders", resident=True)
    def whoami(context: Context) -> str:
        """Name the caller."""
        return context.principal.id

    @registry.tool(group="orders", risk="high", roles=["support"], redact=["pin"])
    def pay(amount: int, pin: str = "") -> str:
        """Pay a supplier."""
        return f"paid {amount}"

    return registry


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic", "gemini", "mcp"])
@pytest.mark.parametrize("strict", [False, True])
def test_the_list_stays_the_same_whatever_is_searched_and_called(shop, format, strict):
    shop.register(lambda: "x" * 50_000, name="dump", description="Dump everything.")
    tools = shop.tools().on_demand()
    before = tools.export(format, strict=strict)
    assert [tool.name for tool in tools] == ["whoami", "search_tools", "call_tool"]
    assert found(tools, "dump")[0] == "dump"
    cut = tools.execute("call_tool", {"name": "dump"})
    assert tools.export(format, strict=strict) == before
    page = {"id": cut.id, "offset": 49_990}
    assert "x" * 10 in tools.execute("get_call_result", page).text
    assert "x" * 10 in tools.execute("call_tool", {"name": "get_call_result", "arguments": page}).text


def test_search_gives_whole_definitions_of_the_sets_own_tools(shop, execute):
    tools = shop.tools(scene="orders", principal=ANN).on_demand()
    best = execute(tools, "search_tools", {"query": "pay a supplier", "limit": 1}).value
    assert best == [
        {"name": "pay", "description": "Pay a supplier.", "parameters": shop.get("pay").parameters}
    ]
    shop.disable("cancel_order")
    assert set(found(tools, "delete a file")) == {"get_order", "refund_order", "pay"}
    assert "pay" not in found(shop.tools().on_demand(), "pay a supplier")


def test_search_returns_fewer_tools_rather_than_a_cut_schema(registry):
    for number in range(5):
        registry.register({"name": f"long_{number}", "description": "word " * 1500}, lambda: None)
    result = registry.tools().on_demand().execute("search_tools", {"query": "word"})
    assert len(json.loads(result.text)) == 2


@pytest.mark.parametrize("name", ["delete_file", "pay", "call_tool", "search_tools", "nothing"])
def test_call_tool_reaches_nothing_outside_the_set(shop, execute, name):
    result = execute(shop.tools(scene="orders").on_demand(), "call_tool", {"name": name, "arguments": {}})
    assert result.status == "not_found"
    assert shop.get("delete_file").stats.calls == shop.get("pay").stats.calls == 0


def test_a_tool_that_is_not_listed_is_not_called_directly(shop):
    result = shop.tools().on_demand().execute("read_file")
    assert result.status == "not_found"
    assert "call_tool" in result.text


def test_call_tool_acts_as_the_sets_principal_and_leaves_one_record(shop, execute):
    result = execute(shop.tools(principal=ANN).on_demand(), "call_tool", '{"name": "whoami"}')
    assert result.value == "ann"
    assert [(record.id, record.tool) for record in shop.audit.query()] == [(result.id, "whoami")]


def test_a_risky_inner_call_waits_for_approval(shop):
    tools = shop.tools(principal=ANN).on_demand()
    messages = tools.respond(reply(("call_tool", {"name": "pay", "arguments": {"amount": "5"}})), "openai")
    assert [message["tool_call_id"] for message in messages] == ["call_0"]
    [pending] = messages.pending
    shop.approvals.approve(pending.id, by=Principal("boss", roles=["approver"]))
    assert shop.resume(pending.id).value == "paid 5"


def test_inner_arguments_are_validated_and_may_come_as_text(shop):
    tools = shop.tools(principal=ANN).on_demand()
    assert tools.execute("call_tool", {"name": "pay", "arguments": {"amount": "lots"}}).status == "invalid"
    assert tools.execute("call_tool", {"name": "pay", "arguments": '{"amount": 5}'}).status == "pending"


@pytest.mark.parametrize(
    "arguments",
    [
        '{"name": "pay", "arguments": {"pin": "hunter22" "amount": 1}}',
        {"name": "pay", "pin": "hunter22"},
        {"arguments": {"pin": "hunter22"}},
        {"name": "pay", "arguments": ["hunter22"]},
    ],
)
def test_a_malformed_wrapper_is_recorded_without_its_secrets(shop, arguments):
    assert shop.tools(principal=ANN).on_demand().execute("call_tool", arguments).status == "invalid"
    [record] = shop.audit.query()
    assert record.tool == "call_tool"
    assert "hunter22" not in repr(record)


def test_a_call_in_a_reply_that_was_cut_off_does_not_run(shop):
    cut = reply(("call_tool", {"name": "pay", "arguments": {"pin": "hunter22"}}), finish_reason="length")
    [result] = shop.tools(principal=ANN).on_demand().respond(cut, "openai").results
    assert result.status == "invalid"
    assert "hunter22" not in repr(shop.audit.query())


def test_an_inline_tool_stays_on_its_callers_thread(registry):
    registry.register(lambda: threading.get_ident(), name="thread", inline=True)
    messages = registry.tools().on_demand().respond(reply(*[("call_tool", {"name": "thread"})] * 3), "openai")
    assert {result.value for result in messages.results} == {threading.get_ident()}


def test_the_set_keeps_the_versions_that_it_was_made_with(registry):
    registry.register(lambda: "old", name="greet", description="Old greeting.", version="1")
    tools = registry.tools().on_demand()
    registry.register(lambda: "new", name="greet", description="New greeting.", version="2")
    assert tools.execute("search_tools", {"query": "greet"}).value[0]["description"] == "Old greeting."
    assert tools.execute("call_tool", {"name": "greet"}).value == "old"


def test_a_users_tool_may_be_called_search_tools(registry):
    registry.register(lambda: "mine", name="search_tools", resident=True)
    tools = registry.tools().on_demand()
    assert len(tools) == 2
    assert tools.execute("call_tool", {"name": "search_tools"}).value == "mine"


def test_a_tool_that_is_called_often_is_listed_in_the_next_set(stocked):
    registry = stocked(selection=Selection(resident_after_calls=2))
    tools = registry.tools().on_demand()
    for _ in range(2):
        tools.execute("call_tool", {"name": "read_file"})
    assert len(tools.export("openai")) == 2
    assert registry.tools().on_demand()[0].name == "read_file"


def test_a_tool_that_is_found_brings_its_examples_as_a_listed_one_does(registry):
    registry.register(lambda query: [], name="find_issues", examples=[{"query": "is:open 退款"}])
    [entry] = registry.tools().on_demand().execute("search_tools", {"query": "issues"}).value
    assert entry["examples"] == [{"query": "is:open 退款"}]
