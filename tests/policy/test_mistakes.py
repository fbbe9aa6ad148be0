"""A mistake in a policy is found at start, in words that name the entry and the remedy."""

from typing import Literal

import pytest
from pydantic import BaseModel

from toolcrib import DefinitionError, Policy, Quota, Require, Rule, ToolcribError, ToolRegistry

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
        ("rules", 'tool = "refund"\nwhen = { total = { above = 1 } }', "refund does not have"),
        ("rules", "approvers = 0\nsecond_factor = true", "asks nobody"),
        ("require", 'tool = "refnd"\nthat = false', "Did you mean 'refund'"),
        ("require", 'tool = "pay_back"\nthat = false', "no tool has that name"),
        ("require", 'after = ["later"]', "never met"),
        ("quotas", 'tool = ["refund", "qeury_order"]\nat_most = 0', "Did you mean 'query_order'"),
        ("quotas", 'tool = "refnud*"\nat_most = 0', "Did you mean 'refund'"),
        ("quotas", 'tool = "github__*"\nat_most = 0', "no tool has that name"),
        ("rules", 'seen = "untrusted"', "labels = .'untrusted'."),
        ("require", 'tool = "shop__*"\nthat = false', "no tool has that name"),
        ("require", 'tool = "*_ordr*"\nthat = false', "Did you mean 'query_order'"),
        ("require", 'tool = "refund*|pay*"\nthat = false', "no tool has that name"),
        ("rules", 'tool = "query_order"\nlabel = "outbound"', "lacks its label or its risk"),
        ("rules", 'tool = "refund"\nrisk = "high"', "lacks its label or its risk"),
        ("rules", "when = \"tool.name == 'ref*'\"", "no tool has that name"),
        ("rules", "tool = 'refund'\nwhen = \"args.amount == 'all'\"", "can never be"),
        ("rules", 'label = "Outbound"', "Did you mean 'outbound'"),
        ("rules", "when = \"'outbond' in tool.labels\"", "Did you mean 'outbound'"),
        ("rules", "when = \"tool.name == 'refnud'\"", "Did you mean 'refund'"),
    ],
)
def test_a_mistake_in_a_config_is_refused_at_start(load, kind, entry, words):
    with pytest.raises(ToolcribError, match=words):
        load(f"[[policy.{kind}]]\n{entry}")


@pytest.mark.parametrize(
    ("kind", "entry", "words"),
    [
        ("require", 'tool = "delete_*"\nthat = false', "guards nothing"),
        ("require", 'that = "args.amount > 0"', "query_order does not have"),
    ],
)
def test_what_leaves_no_tool_unguarded_only_warns(load, caplog, kind, entry, words):
    load(f"[[policy.{kind}]]\n{entry}")
    assert words in caplog.text


def test_a_source_that_is_down_excuses_only_its_own_tools_and_labels(load):
    down = '[sources.web]\ncommand = ["no-such-program"]\nlabels = ["untrusted"]\n[[policy.rules]]\n'
    load(down + 'tool = "web__refund"\nseen = "untrusted"')
    for entry in ('tool = "refnud"', 'seen = "untrustd"'):
        with pytest.raises(ToolcribError, match="no tool has"):
            load(down + entry)


def test_a_config_with_no_source_leaves_its_tools_to_code(tmp_path):
    (path := tmp_path / "toolcrib.toml").write_text('[[policy.rules]]\ntool = ["pay", "refnud"]')
    with ToolRegistry.from_config(path) as registry:
        for name in ("pay", "refund"):
            registry.register(lambda: None, name=name)
        assert [registry.execute(name).status for name in ("pay", "refund")] == ["pending", "denied"]


@pytest.mark.parametrize(
    "policy",
    [
        {"require": [Require(tool="sned", that=False)]},
        {"quotas": [Quota(tool="SEND", at_most=0)]},
        {"quotas": [Quota(tool="mail__send", at_most=0)]},
        {"rules": [Rule(tool="sedn*")]},
        {"rules": [Rule(tool="refund, send")]},
        {"rules": [Rule(label="out-bound")]},
        {"rules": [Rule(label="out*")]},
        {"rules": [Rule(label="outbound", seen="untrustd")]},
        {"rules": [Rule(tool="send", after="fecth")]},
        {"rules": [Rule(when="tool.name in ['refund', 'sent']")]},
        {"rules": [Rule(when="tool.labels.exists(each, each == 'outbond')")]},
        {"rules": [Rule(when="has(args.txet)")]},
    ],
)
def test_in_python_the_look_alike_is_denied(guarded, shop, policy):
    registry = guarded(**policy)
    registry.execute("fetch")
    result = registry.execute("send")
    assert (result.status, result.reason.code, shop.sent) == ("denied", "misspelt", [])
    assert registry.execute("query_order", {"order_id": "A7"}).status == "ok"


def test_the_look_alike_runs_once_the_named_tool_has_come():
    with ToolRegistry(policy=Policy(rules=[Rule(tool="退款单")])) as registry:
        registry.register(lambda: None, name="退货单")
        assert "names '退款单'" in registry.execute("退货单").text
        registry.register(lambda: None, name="退款单")
        assert [registry.execute(name).status for name in ("退货单", "退款单")] == ["ok", "pending"]


class Target(BaseModel):
    env: Literal["staging", "production"] | None = None


def deploy(env: Literal["staging", "production"], also: list[Target] = ()): ...


@pytest.mark.parametrize(
    "when",
    [
        "args.env == 'prod'",
        "'prod' == args['env']",
        "args.?env.orValue('') in ['', 'prod']",
        "args.env in ['staging', 'prod']",
        "args.also.exists(each, each.env == 'prod')",
        {"env": {"one_of": ["prod"]}},
    ],
    ids=str,
)
def test_a_choice_that_an_argument_does_not_have_is_a_mistake(when):
    with (
        ToolRegistry(policy=Policy(rules=[Rule(tool="deploy", when=when)])) as registry,
        pytest.raises(DefinitionError, match="one of 'production', 'staging'"),
    ):
        registry.register(deploy)
    with ToolRegistry(policy=Policy(rules=[Rule(tool="deploy*", when=when)])) as registry:
        registry.register(deploy)
        assert registry.execute("deploy", {"env": "production"}).reason.code == "misspelt"


def test_in_python_a_mistake_shows_as_the_tool_is_registered(guarded):
    with pytest.raises(DefinitionError, match=r"cap reads the argument 'total'"):
        guarded(quotas=[Quota(tool="refund", sum="total", at_most=1, name="cap")])
    with pytest.raises(ToolcribError, match="Two entries"):
        guarded(require=[Require(that=False, name="a")], rules=[Rule(name="a")])


def test_a_pattern_for_tools_to_come_denies_no_other():
    policy = Policy(
        rules=[Rule(tool=["delete_*", "set_*", "drop_*", "pay*", "rm*", "put_*", "*_all", "*_del"])]
    )
    with ToolRegistry(policy=policy) as registry:
        for name in (
            "get_weather",
            "send_email",
            "select_rows",
            "parse_pdf",
            "crop_image",
            "make_call",
            "settle",
        ):
            registry.register(lambda: None, name=name)
            assert registry.execute(name).status == "ok"
