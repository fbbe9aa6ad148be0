"""`policy test`, `policy explain`, replay in both directions, and a policy's versions."""

import json
from functools import partial

import pytest

from tests.in_process import run_in
from tests.sources.upstreams import write_config
from toolcrib import Policy, Principal, Require, ToolcribError, ToolRegistry
from toolcrib.testing import assert_policy

TOOLS = """
from decimal import Decimal
from pathlib import Path
from toolcrib import tool

@tool(read_only=True, mask="email")
def get_order(order_id: str):
    status = "delivered" if order_id == "A7" else "运输中"
    return {"status": status, "total": Decimal("80"), "email": "ann@example.com"}

@tool
def find_user(email: str):
    return "ann"

@tool(redact="pin")
def refund(order_id: str, amount: int = 1, pin: str = ""):
    Path(__file__).with_name("paid").touch()

@tool(name="关闭账户", roles="staff", risk="high")
def close_account(): ...
"""
ORDER = {"order": "lookup('get_order', {'order_id': args.order_id})"}
DELIVERED = {
    "name": "delivered",
    "tool": "refund",
    "that": "args.amount <= order.total && order.status == 'delivered'",
}
FOUND = {"name": "found", "tool": "refund", "that": "size(calls('find_user')) > 0"}
DAILY = {"name": "daily", "tool": "refund", "at_most": 1, "window": "1 day", "message": "Try tomorrow."}
LOOKUPS = [
    {"tool": "get_order", "arguments": {"order_id": "A7"}, "result": {"status": "delivered", "total": 80}}
]


@pytest.fixture
def configure(tmp_path):
    module = f"shop_{abs(hash(tmp_path))}"
    (tmp_path / f"{module}.py").write_text(TOOLS, encoding="utf-8")

    def configure(*require, store="toolcrib.db", **policy):
        policy = {"variables": ORDER, "require": list(require), **policy}
        return write_config(tmp_path, {"shop": {"module": module}}, store=str(store), policy=policy)

    return configure


def refund(expect=None, **arguments):
    return {"tool": "refund", "arguments": {"order_id": "A7"} | arguments, "expect": expect}


def saved(folder, *rows, name="cases.jsonl"):
    (folder / name).write_text(
        "\n".join(json.dumps(row, ensure_ascii=False) for row in rows), encoding="utf-8"
    )
    return folder / name


def replay(folder, *words):
    done = run_in(folder, "policy", "replay", "--json", "--fail-on-change", *words)
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["changes"])
    return report


def test_init_writes_a_policy_whose_test_passes_and_can_fail(tmp_path):
    run_in(tmp_path, "init")
    done = run_in(tmp_path, "policy", "test", "policy_test.jsonl")
    assert (done.returncode, done.stdout) == (0, "5 of 5 calls were as expected.\n")
    (config := tmp_path / "toolcrib.toml").write_text(
        config.read_text().replace("at_most = 10", "at_most = 11")
    )
    done = run_in(tmp_path, "policy", "test", "policy_test.jsonl")
    assert done.returncode == 1 and "expected rate_limited, got pending" in done.stdout
    assert not list(tmp_path.glob("*.db")) and not (tmp_path / "notes.txt").exists()


def test_a_difference_shows_the_call_the_entry_and_why(configure, tmp_path):
    configure(DELIVERED, quotas=[DAILY])
    saved(
        tmp_path,
        {"id": "太多", "lookups": LOOKUPS, "calls": [{"user": "Hi"}, refund("ok", amount=81), refund("ok")]},
    )
    done = run_in(tmp_path, "policy", "test", "cases.jsonl")
    assert (done.returncode, (tmp_path / "paid").exists()) == (1, False)
    assert done.stdout.splitlines() == [
        'cases.jsonl 太多#2: refund {"order_id":"A7","amount":81}',
        "  expected ok, got denied. The policy does not allow this call (delivered).",
        "  delivered: denied",
        f"    that: {DELIVERED['that']}",
        "    it gave: false",
        "    decided by: args.amount <= order.total",
        "      args.amount = 81",
        '      args.order_id = "A7"',
        "      order.total = 80",
        "1 of 2 calls were as expected.",
        "No case exercised: daily.",
    ]


def test_cases_can_say_who_calls_when_and_how_things_went(configure, tmp_path):
    find = {"tool": "find_user", "arguments": {"email": "a@b"}, "result": "ann"}
    shipped = [LOOKUPS[0] | {"result": {"status": "shipped", "total": 80}}]
    close = {"tool": "关闭账户", "expect": "pending"}
    calls = [find | {"status": "error"}, refund("denied"), find, refund("ok"), refund("rate_limited")]
    calls += [refund("ok") | {"now": "2030-01-02T00:00:01Z"}, refund("denied") | {"lookups": shipped}]
    calls += [
        refund("denied", order_id="Z9"),
        refund("invalid", amount="lots"),
        {"tool": "nope", "expect": "not_found"},
    ]
    file = saved(
        tmp_path,
        {
            "id": 1,
            "now": "2030-01-01T00:00:00Z",
            "lookups": LOOKUPS,
            "calls": [*calls, close | {"expect": "denied"}],
        },
        {"caller": {"id": "mei", "roles": ["staff"]}, "calls": [close]},
    )
    report = assert_policy(configure(FOUND, DELIVERED, quotas=[DAILY]), file, file)
    assert (report.checked, report.undecided, report.unexercised) == (20, ["1#8"] * 2, [])


def test_a_registry_can_be_tested_and_a_file_must_test_something(tmp_path):
    with ToolRegistry(
        policy=Policy(require=[Require(tool="refund", that=lambda a: a["amount"] < 5)])
    ) as registry:
        registry.register(lambda order_id, amount: 1 / 0, name="refund")
        assert_policy(
            registry, saved(tmp_path, {"calls": [refund("ok", amount=4), refund("denied", amount=5)]})
        )
        with pytest.raises(AssertionError, match="expected ok, got denied"):
            assert_policy(registry, saved(tmp_path, {"calls": [refund("ok", amount=5)]}))
        with pytest.raises(ToolcribError, match="tests nothing"):
            assert_policy(registry, saved(tmp_path, {"calls": [refund(amount=5) | {"expected": "ok"}]}))
        with pytest.raises(ToolcribError, match=r"calls\.0\.expect"):
            assert_policy(registry, saved(tmp_path, {"calls": [refund("refused", amount=5)]}))
        assert registry.audit.query() == []


def test_explain_shows_what_decided_under_the_policy_of_that_time_without_secrets(configure, tmp_path, store):
    variables = ORDER | {
        "mailbox": "order.email.split('@')[0].upperAscii()",
        "start": "args.pin.substring(0, 5)",
    }
    entries = [
        {"name": "own", "tool": "refund", "that": "mailbox == 'ANN' && start != caller.attributes.api_key"},
        {"name": "typo", "tool": "refund", "that": "order.stauts == 'x'", "enforce": False},
        DELIVERED,
    ]
    with ToolRegistry.from_config(configure(*entries, store=store, variables=variables)) as registry:
        caller = Principal("ann", attributes={"api_key": "sk-zebra"})
        id = registry.execute("refund", {"order_id": "B1", "pin": "horse-42"}, principal=caller).id
        version = registry.audit.get(id).policy_version
    configure(store=store)
    text, data = (run_in(tmp_path, "policy", "explain", id, *more).stdout for more in ([], ["--json"]))
    for line in (
        f"Policy {version}",
        "own: let it through",
        "undecided: order.stauts is missing",
        "delivered: denied\n  that: args.amount <= order.total && order.status == 'delivered'",
        "decided by: order.status == 'delivered'",
        'order.status = "运输中"',
        'get_order {"order_id": "B1"}',
    ):
        assert line in text
    assert "decided by: args.amount" not in text
    assert not any(each in text + data for each in ("horse", "ann@", '"ANN"', "zebra"))
    assert "no call" in run_in(tmp_path, "policy", "explain", "nope").stderr


def test_replay_shows_both_directions_by_the_lookups_and_messages_on_record(configure, tmp_path, store):
    configure = partial(configure, store=store)
    said = {"name": "said", "tool": "refund", "that": "'退款' in user_messages"}
    with ToolRegistry.from_config(configure(said, DELIVERED)) as registry:
        chat = registry.conversation()
        chat.execute("refund", {"order_id": "A7"})
        chat.add_user_message("退款")
        paid, refused = (chat.execute("refund", {"order_id": id}).id for id in ("A7", "B1"))
    assert [replay(tmp_path)[key] for key in ("calls", "refused", "unjudged", "changes")] == [3, 2, 0, []]
    configure(said, DELIVERED | {"that": "order.status != 'delivered'"})
    changes = [(each["id"], each["was"], each["now"]) for each in replay(tmp_path)["changes"]]
    assert changes == [(paid, "allowed", "denied"), (refused, "denied", "allowed")]
    assert f"looser for 1:\n  {refused}  refund  was denied" in run_in(tmp_path, "policy", "replay").stdout
    configure(said, DELIVERED | {"that": "lookup('get_order', {'order_id': 'C3'}).total > 0"})
    assert [replay(tmp_path)[key] for key in ("unjudged", "changes")] == [2, []]


def test_replay_counts_a_held_call_from_when_it_ran(configure, tmp_path):
    paid = {"tool": "find_user", "that": "calls('refund').exists(c, c.args.order_id == '1.10')"}
    with ToolRegistry.from_config(configure(paid, rules=[{"tool": "refund"}])) as registry:
        chat = registry.conversation()
        held = chat.execute("refund", {"order_id": "1.10", "pin": "horse-42"})
        statuses = [chat.execute("find_user", {"email": "a"}).status]
        registry.approvals.approve(held.id, by=Principal("boss", ["approver"]))
        statuses += [chat.resume(held.id).status, chat.execute("find_user", {"email": "a"}).status]
    assert statuses == ["denied", "ok", "ok"]
    assert [replay(tmp_path)[key] for key in ("calls", "held", "refused", "changes")] == [3, 1, 1, []]


def test_replay_does_not_take_what_lies_before_it_for_nothing(configure, tmp_path):
    with ToolRegistry.from_config(configure(FOUND)) as registry:
        (chat := registry.conversation()).execute("find_user", {"email": "a@b"})
        since = registry.audit.get(chat.execute("refund", {"order_id": "A7"}).id).created_at.isoformat()
    assert [replay(tmp_path, "--since", since)[key] for key in ("calls", "unjudged", "changes")] == [1, 1, []]


def openai(name, arguments, result):
    call = {"id": "same", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "same", "content": result},
    ]


def responses(name, arguments, result):
    return [
        {"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": name, "output": result},
    ]


def anthropic(name, arguments, result):
    answer = {"type": "tool_result", "tool_use_id": name, "content": [{"type": "text", "text": result}]}
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": name, "name": name, "input": arguments}],
        },
        {"role": "user", "content": [answer, {"type": "text", "text": "A reminder."}]},
    ]


@pytest.mark.parametrize("turn", [openai, responses, anthropic])
@pytest.mark.parametrize("rows", [lambda each: each, lambda each: [each], lambda each: [{"messages": each}]])
def test_replay_reads_message_lists_and_guesses_no_failure(configure, tmp_path, turn, rows):
    configure(FOUND | {"that": f"{FOUND['that']} && user_messages == ['退款']"})
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "退款"}]
    messages += turn("find_user", {"email": "a"}, "Error: nobody") + turn(
        "refund", {"order_id": "A7"}, "Done."
    )
    saved(tmp_path, *rows(messages))
    assert [replay(tmp_path, "cases.jsonl")[key] for key in ("calls", "refused")] == [2, 0]
    assert replay(tmp_path, "cases.jsonl", "--error-prefix", "Error")["refused"] == 1


def test_every_record_has_its_policys_version():
    def version(**policy):
        with ToolRegistry(policy=Policy(**policy)) as registry:
            registry.register(lambda: None, name="act")
            ids = [registry.execute(name).id for name in ("act", "nope")]
            [found] = {registry.audit.get(id).policy_version for id in ids}
            return found

    def first(_):
        return True

    def second(_):
        return False

    policies = [{}, {"approvers": 2}, {"variables": {"a": "1"}}]
    policies += [{"require": [Require(that=each)]} for each in (first, second, "true", False)]
    versions = [version(**each) for each in policies]
    assert len(set(filter(None, versions))) == 7 and versions == [version(**each) for each in policies]


def test_a_quota_has_its_message_and_the_one_that_is_renewed_last_speaks(configure):
    hourly = DAILY | {"name": "hourly", "window": "1 hour", "message": "Try later."}
    with ToolRegistry.from_config(configure(quotas=[hourly, DAILY])) as registry:
        refusal = [registry.execute("refund", {"order_id": "A7"}) for _ in range(2)][1]
    assert (refusal.reason.code, refusal.text.endswith(" Try tomorrow.")) == ("calls_spent", True)


@pytest.mark.parametrize(
    ("case", "meant"),
    [
        ({"calls": [{"tool": "find_user", "expected": "ok"}]}, "expect"),
        ({"calls": [{"tool": "find_user", "args": {}}]}, "arguments"),
        ({"calls": [], "lookup": LOOKUPS}, "lookups"),
        ({"calls": [], "principal": "ann"}, "caller"),
    ],
)
def test_a_misspelt_key_stops_a_test_and_other_keys_do_not(configure, tmp_path, case, meant):
    configure(FOUND)
    sound = {"note": "No user was found.", "calls": [refund("denied") | {"why": "See the note."}]}
    assert run_in(tmp_path, "policy", "test", saved(tmp_path, sound)).returncode == 0
    done = run_in(tmp_path, "policy", "test", saved(tmp_path, sound, case))
    assert done.returncode == 2 and f"write {meant!r}" in done.stderr
