"""A mistake in a policy is found at start, in words that name the entry and the remedy."""

import pytest

from toolcrib import DefinitionError, Quota, Require, Rule, ToolcribError, ToolRegistry

TOOLS = """
from toolcrib import tool

@tool
def query_order(order_id: str): ...

@tool(labels=["outbound"])
def refund(order_id: str, amount: float): ...
"""


@pytest.fixture
def load(tmp_path):
    def load(policy):
        (tmp_path / "policy_shop.py").write_text(TOOLS)
        (path := tmp_path / "toolcrib.toml").write_text(f'[sources.shop]\nmodule = "policy_shop"\n{policy}')
        ToolRegistry.from_config(path).close()

    return load


@pytest.mark.parametrize(
    ("kind", "entry", "words"),
    [
        ("require", 'that = "args.amount >"', "number 1: Cannot use"),
        ("require", 'that = "user.id == 1"\nname = "own"', "own: .*user"),
        ("require", 'that = "earlier.result.ok"', "after"),
        ("require", 'taht = "true"', "Did you mean 'that'"),
        ("require", "that = true", "that must be"),
        ("require", 'tool = "refund"', "needs `that`, `after` or both"),
        ("require", 'that = false\nsame = ["order_id"]', "name its tool"),
        ("require", 'after = ["query_*"]', "List the tools"),
        ("require", "tool = []\nthat = false", "covers nothing"),
        (
            "require",
            'tool = "refund"\nthat = "args.amout > 1"',
            r"require\[1\].*'amout'.*Did you mean 'amount'",
        ),
        ("require", 'label = "outbound"\nthat = "!has(args.amout)"', "none of its tools"),
        (
            "require",
            'tool = "refund"\nafter = ["query_order"]\nsame = ["amount"]',
            "query_order does not have",
        ),
        ("quotas", 'at_most = 1\nwindow = "1 month"', "such as '30 days'"),
        ("quotas", 'at_most = 1\nper = "user"', "per must be 'caller'"),
        ("quotas", "at_most = -1", "0 or more"),
        ("quotas", "at_most = true", "0 or more"),
        ("quotas", 'sum = "amount"', "needs the key 'at_most'"),
        ("quotas", 'tool = "refund"\nat_most = 1\nsum = "total"', "It has amount, order_id"),
        ("quotas", 'tool = "ref*"\nat_most = 1\nper = "args.order"', "Did you mean 'order_id'"),
        ("rules", 'tool = "refund"\nwhen = "args.total > 1"', "does not have"),
    ],
)
def test_it_is_refused_at_start(load, kind, entry, words):
    with pytest.raises(ToolcribError, match=words):
        load(f"[[policy.{kind}]]\n{entry}")


@pytest.mark.parametrize(
    ("kind", "entry", "words"),
    [
        ("require", 'tool = "refnd"\nthat = false', "Did you mean 'refund'"),
        ("require", 'after = ["later"]', "never met"),
        ("require", 'that = "args.amount > 0"', "query_order does not have"),
        ("rules", 'seen = "untrusted"', "labels = ['untrusted']"),
        ("rules", 'tool = "refund"\nwhen = { total = { above = 1 } }', "refund does not have"),
    ],
)
def test_what_may_yet_come_or_was_accepted_before_only_warns(load, caplog, kind, entry, words):
    load(f"[[policy.{kind}]]\n{entry}")
    assert words in caplog.text


def test_in_python_it_shows_as_the_tool_is_registered(guarded):
    with pytest.raises(DefinitionError, match=r"cap reads the argument 'total'"):
        guarded(quotas=[Quota(tool="refund", sum="total", at_most=1, name="cap")])
    with pytest.raises(ToolcribError, match="Two entries"):
        guarded(require=[Require(that=False, name="a")], rules=[Rule(name="a")])
