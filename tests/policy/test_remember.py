"""`remember`: one yes answers a rule for the same values, and for nothing else."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.in_process import command
from toolcrib import Policy, Principal, Quota, Require, Rule, ToolcribError, ToolRegistry

ANN, MEI = Principal("ann"), Principal("mei", ["approver"])
EVE, LINK = "eve@example.net", "https://example.net/x"
STRANGER = "!trusted(args.to) || !trusted(links(args.body))"


def send(to: str = EVE, body: str = "", size: int = 0, password: str = ""):
    return "Sent."


@pytest.fixture
def guarded():
    with ExitStack() as stack:

        def make(store=None, when=STRANGER, remember=("to",), rules=(), options=None, uses=None, **policy):
            rule = Rule(name="strangers", when=when, remember=remember, uses=uses)
            registry = stack.enter_context(ToolRegistry(store, policy=Policy(rules=[rule, *rules], **policy)))
            for name in ("send", "post"):
                registry.register(send, name=name, **options or {})
            return registry, registry.conversation("c", principal=ANN)

        yield make


def approved(registry, chat, by=MEI, **arguments):
    call = chat.execute("send", arguments)
    assert call.status == "pending"
    registry.approvals.approve(call.id, by=by)
    assert chat.wait(chat.resume(call.id).id, 20).status == "ok"
    return call.id


def asks(chat, tool="send", **arguments):
    if (call := chat.execute(tool, arguments)).status == "pending":
        chat.cancel(call.id)
    assert call.status in ("ok", "pending")
    return call.status == "pending"


def test_a_second_call_rests_on_the_first_approval_in_any_process(guarded, store, execute):
    id = approved(*guarded(store))
    registry, chat = guarded(store)
    record = registry.audit.get(execute(chat, "send", {"body": "Again."}).id)
    assert (record.status, [each.effect for each in record.policy]) == ("ok", ["remembered"])
    assert [(each.code, each.values["approval"]) for each in record.why] == [("rests_on_approval", id)]
    assert registry.audit.verify() == []


def test_the_approver_is_told_that_a_yes_will_be_remembered(guarded):
    registry, chat = guarded()
    assert str(registry.approvals.get(chat.execute("send").id).why[-1]) == (
        "If you approve, the rule strangers will not ask again about send with the same to in this "
        "conversation, for 8 h. It still asks about new values that are not trusted."
    )


def test_a_remembered_approval_is_for_one_conversation_caller_tool_and_value(guarded):
    registry, chat = guarded()
    approved(registry, chat)
    assert not asks(chat, body="More.")
    assert asks(chat, to=EVE.upper())
    assert asks(chat, "post")
    assert asks(registry.conversation("d", principal=ANN))
    assert asks(registry.conversation("c", principal=Principal("ann", tenant="t")))
    with chat:
        assert registry.execute("send", principal=Principal("bo")).status == "pending"


@pytest.mark.parametrize(
    "when",
    [
        STRANGER,
        "args.size > 5 || !trusted(links(args.body))",
        "!(args.size <= 5 && trusted(links(args.body)))",
        "args.size > 5 ? true : !trusted(links(args.body))",
        "([args.to] + links(args.body)).exists(each, args.size > 5 && each == args.to || !trusted(each))",
        "is_large || has_link",
    ],
)
def test_a_new_untrusted_value_is_asked_about_though_the_condition_never_reaches_it(guarded, when):
    variables = {"is_large": "args.size > 5", "has_link": "!trusted(links(args.body))"}
    registry, chat = guarded(when=when, variables=variables)
    approved(registry, chat, size=9, body=f"See {LINK}.")
    assert not asks(chat, size=8, body=f"Again: {LINK}")
    assert asks(chat, size=8, body=f"See {LINK}y.")


def test_a_test_that_fails_unseen_is_not_remembered(guarded):
    registry, chat = guarded(when="args.size > 5 || !trusted(links(args.body))")
    approved(registry, chat, size=9)
    assert asks(chat, size=9, body=f"\0 {LINK}")


def test_a_function_is_remembered_unless_it_may_have_skipped_a_value(guarded):
    def when(mail, facts):
        return (
            mail["size"] > 5 or not facts.trusted(mail["to"]) or not facts.trusted(facts.links(mail["body"]))
        )

    registry, chat = guarded(when=when, uses="trusted")
    approved(registry, chat)
    assert [asks(chat, **each) for each in ({}, {"body": LINK}, {"size": 9, "body": LINK})] == [
        False,
        True,
        True,
    ]


def test_with_no_arguments_named_only_new_untrusted_values_ask(guarded):
    registry, chat = guarded(when="args.size > 5 || " + STRANGER, remember=[])
    chat.add_user_message("bob@example.com")
    approved(registry, chat, body="Ask kim@example.net.")
    assert not asks(chat, to="bob@example.com", size=9)
    assert asks(chat, to="kim@example.net")


def test_a_part_of_an_approved_value_was_not_approved(guarded):
    registry, chat = guarded(remember=[])
    page = f'<a href="{LINK}?a=1&amp;b=2">a</a>'
    approved(registry, chat, to=f'"{EVE}" <张三丰>', body=page)
    assert not asks(chat, to="", body=f"Again: {page}")
    assert asks(chat, to=EVE) and asks(chat, to="张三")


def test_only_a_complete_approval_is_remembered(guarded, clock):
    registry, chat = guarded(approvers=2)
    registry.approvals.approve(half := chat.execute("send").id, by=MEI)
    assert asks(chat, body="While it waits.")
    registry.approvals.reject(half, by=Principal("li", ["approver"]))
    assert asks(chat, body="After a no.")


def test_an_edited_call_counts_as_it_was_approved(guarded):
    registry, chat = guarded(options={"editable": ["to"]})
    registry.approvals.approve(chat.execute("send").id, by=MEI, arguments={"to": "kim@example.net"})
    assert [asks(chat, to=each, body="More.") for each in ("kim@example.net", EVE)] == [False, True]


def test_a_remembered_approval_ends_after_memory_seconds_and_use_does_not_renew_it(guarded, clock):
    registry, chat = guarded(memory_seconds=100)
    approved(registry, chat)
    clock.move(60)
    assert not asks(chat)
    clock.move(60)
    assert asks(chat)


def test_a_remembered_approval_ends_when_the_approver_loses_access(guarded, store, tmp_path):
    (tmp_path / "toolcrib.toml").write_text(f"store = '{store}'")
    registry, chat = guarded(store)
    command(tmp_path, "accounts", "create", "mei", "--role", "approver")
    approved(registry, chat, by=Principal("user:mei", ["approver"]))
    assert not asks(chat)
    command(tmp_path, "accounts", "change", "mei", "--role", "support")
    assert asks(chat)


def test_an_approval_given_before_the_rule_remembered_is_not_widened(guarded, store):
    registry, chat = guarded(store, remember=None)
    registry.approvals.approve(id := chat.execute("send").id, by=MEI)
    _, later = guarded(store)
    assert later.resume(id).status == "ok"
    assert asks(later)


def test_an_approval_that_was_changed_in_the_store_counts_for_nothing(guarded, tmp_path):
    registry, chat = guarded(path := tmp_path / "a.db")
    approved(registry, chat)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE toolcrib_calls SET context = replace(context, ?, 'x@y.z')", [EVE])
    assert asks(chat, to="x@y.z")


def test_a_remembered_approval_waives_nothing_else(guarded):
    registry, chat = guarded(
        rules=[Rule(when="args.size == 1")],
        require=[Require(that="args.size != 2")],
        quotas=[Quota(at_most=2)],
        options={"risk": "medium"},
    )
    approved(registry, chat)
    statuses = [chat.execute("send", {"size": each}).status for each in (1, 2, 3, 4)]
    assert statuses == ["pending", "denied", "ok", "rate_limited"]


@pytest.mark.parametrize(
    "setting",
    [
        {"options": {"risk": "high"}},
        {"remember": ["password"]},
        {"when": "int(args.to) > 5"},
    ],
)
def test_high_risk_a_secret_and_an_undecided_rule_are_never_remembered(guarded, setting):
    registry, chat = guarded(**setting)
    id = approved(registry, chat, password="hunter2")
    assert "will_remember" not in [each.code for each in registry.approvals.get(id).why]
    assert asks(chat, password="hunter2")


def test_a_remembered_approval_needs_a_conversation(guarded):
    registry, _ = guarded()
    approved(registry, registry)
    assert asks(registry)


def test_a_mistake_in_remember_stops_the_start():
    with pytest.raises(ToolcribError, match="no approval to remember"):
        Rule(approvers=0, remember=[])
    registry = ToolRegistry(policy=Policy(rules=[Rule(tool="send", remember="too")]))
    with registry, pytest.raises(ToolcribError, match="Did you mean 'to'"):
        registry.register(send)
