from concurrent.futures import ThreadPoolExecutor

import pytest

import toolcrib
from toolcrib import DefinitionError, Principal, ToolcribError


def names(tools):
    return [tool.name for tool in tools]


def test_scenes_groups_and_roles_narrow_the_list(registry):
    registry.register(lambda: 1, name="order", group=["orders", "reports"])
    registry.register(lambda: 1, name="refund", group="orders", roles="support")
    registry.register(lambda: 1, name="faq", group="知识库")
    registry.register(lambda: 1, name="loose")
    registry.add_group("orders", "Orders and refunds.")
    registry.add_scene("support", groups=["orders", "知识库"])
    assert names(registry.tools(scene="support")) == ["order", "faq"]
    assert names(registry.tools(scene="orders", principal=Principal("ann", ["support"]))) == [
        "order",
        "refund",
    ]
    assert names(registry.tools(scene="support", group="知识库")) == ["faq"]
    assert registry.groups["orders"] == "Orders and refunds."
    assert registry.tools(scene="support").execute("loose").status == "not_found"
    with pytest.raises(ToolcribError, match="Did you mean 'support'"):
        registry.tools(scene="suport")


def test_an_objects_marked_methods_register_together_or_not_at_all(registry):
    class Counter:
        count = 0

        @toolcrib.tool(group="writes")
        def bump(self):
            self.count += 1

        @toolcrib.tool
        def read(self):
            return self.count

        @property
        def trap(self):
            raise AssertionError

    tools = registry.register_all(Counter(), prefix="a", group="counters")
    assert [(tool.name, tool.groups) for tool in tools] == [
        ("a__bump", ("counters", "writes")),
        ("a__read", ("counters",)),
    ]
    registry.execute("a__bump")
    assert registry.execute("a__read").value == 1
    registry.register(lambda: 1, name="read")
    with pytest.raises(DefinitionError, match="'read' is already"):
        registry.register_all(Counter())
    assert "bump" not in names(registry.tools())


def test_threads_can_register_list_and_call_at_once(registry):
    def work(n):
        registry.register(lambda: n, name=f"tool_{n}")
        return f"tool_{n}" in names(registry.tools()) and registry.execute(f"tool_{n}").value == n

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))


def test_the_schema_that_a_user_holds_is_not_the_one_enforced(registry):
    tool = registry.register(lambda: 1, name="a")
    tool.parameters["additionalProperties"] = True
    assert registry.execute("a", {"x": 1}).status == "invalid"
