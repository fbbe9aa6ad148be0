"""`authorize` and `report`, on the local backend and through `connect()`."""

import asyncio

import pytest

from toolcrib import Policy, Principal, Quota, Require, Rule, ToolcribError, ToolRegistry

ANN, BOB = Principal("ann", tenant="acme"), Principal("bob", tenant="acme")
BOSS = Principal("boss", ["approver"])
POLICY = Policy(
    require=[
        Require(tool="refund", after="get_order", same="order", that="earlier.result.paid >= args.amount"),
        Require(tool="close", that="calls('refund').size() == 1"),
    ],
    quotas=[Quota(tool="pay", sum="amount", at_most=100)],
    rules=[Rule(tool="send", seen="untrusted", when="!trusted(args.to)")],
)


def define(registry, name, *, required=(), options=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    registry.register({"name": name, "parameters": parameters}, **dict(options))


@pytest.fixture
def registry():
    text, number = {"type": "string"}, {"type": "integer"}
    with ToolRegistry(policy=POLICY) as registry:
        define(registry, "pay", required=["amount"], amount=number, currency=text | {"default": "CNY"})
        define(registry, "push", branch=text, options={"risk": "medium", "editable": "branch"})
        define(registry, "get_order", order=text, options={"read_only": True, "timeout_seconds": 30})
        define(registry, "refund", order=text, amount=number)
        define(registry, "close")
        define(registry, "inbox", options={"labels": "untrusted", "trusted_fields": "owner"})
        define(registry, "send", to=text)
        define(registry, "log_in", password=text, options={"mask": "email"})
        yield registry


@pytest.fixture
def chat(backend):
    return backend.conversation("c1", principal=ANN)


def run(chat, name, arguments=None, value=None):
    permit = chat.authorize(name, arguments)
    assert permit.status == "running", permit.text
    return chat.report(permit.id, value)


def test_a_permit_brings_the_checked_arguments_and_its_report_completes_the_record(registry, chat):
    permit = chat.authorize("pay", '{"amount": "30"}')
    assert (permit.status, permit.value) == ("running", {"amount": 30, "currency": "CNY"})
    assert registry.audit.get(permit.id).status == "running"

    assert chat.report(permit.id, {"收据": 7}).value == {"收据": 7}
    assert chat.report(permit.id, error="A second report changes nothing.").value == {"收据": 7}
    [record] = chat.records()
    assert (record.status, record.arguments, record.text) == ("ok", {"amount": 30}, '{"收据":7}')
    assert chat.authorize("pay", {"amount": "much"}).status == "invalid"
    assert chat.authorize("pai", {}).status == "not_found"


def test_the_async_twins_authorize_and_report(backend):
    async def both():
        chat = backend.conversation(principal=ANN)
        first, second = await backend.aauthorize("inbox"), await chat.aauthorize("inbox")
        return await backend.areport(first.id, "a"), await chat.areport(second.id, error=OSError("full"))

    assert [(each.status, each.text) for each in asyncio.run(both())] == [("ok", "a"), ("error", "full")]


def test_a_tool_with_a_handler_in_any_version_cannot_be_authorized(registry, backend):
    registry.register(lambda: "real", name="balance", description="Ours.")
    define(registry, "balance", options={"version": "next"})
    assert backend.authorize("balance").reason.code == "has_handler"
    assert backend.execute("pay", {"amount": 1}).status == "unavailable"


def test_a_quota_is_taken_with_the_permit_and_an_error_keeps_it(chat):
    permit = chat.authorize("pay", {"amount": 80})
    assert chat.authorize("pay", {"amount": 30}).status == "rate_limited"
    assert chat.report(permit.id, error="The bank timed out.").status == "error"
    assert chat.authorize("pay", {"amount": 30}).status == "rate_limited"


def test_an_approved_call_gets_its_permit_once_and_only_by_asking_again(registry, backend, chat):
    held = chat.authorize("push", {"branch": "main"})
    assert chat.authorize("push", {"branch": "main"}).id == held.id
    assert chat.report(held.id, "done").reason.code == "nothing_to_report"
    registry.approvals.approve(held.id, by=BOSS)

    assert [each.reason.code for each in (chat.wait(held.id), chat.resume(held.id))] == [
        "authorize_again"
    ] * 2
    assert backend.conversation("c2", principal=ANN).authorize("push", {"branch": "main"}).status == "pending"
    permit = chat.authorize("push", {"branch": "main"})
    assert (permit.status, permit.id) == ("running", held.id)
    assert chat.authorize("push", {"branch": "main"}).status == "pending"


def test_an_approvers_edit_reaches_the_caller_in_the_permit(registry, chat):
    held = chat.authorize("push", {"branch": "main"})
    registry.approvals.approve(held.id, by=BOSS, arguments={"branch": "draft"})
    assert chat.authorize("push", {"branch": "main"}).value == {"branch": "draft"}


def test_an_idempotency_key_never_gets_a_second_permit(chat):
    permit = chat.authorize("pay", {"amount": 1}, idempotency_key="k")
    again = chat.authorize("pay", {"amount": 1}, idempotency_key="k")
    assert (again.status, again.id, again.value) == ("unknown", permit.id, None)
    assert chat.execute("pay", {"amount": 1}, idempotency_key="k").status == "invalid"
    chat.report(permit.id, "paid")
    assert chat.authorize("pay", {"amount": 1}, idempotency_key="k").text == "paid"


def test_only_its_own_caller_reports_an_authorized_call(registry, backend, chat):
    permit = chat.authorize("inbox")
    assert backend.report(permit.id, "forged", principal=BOB).status == "not_found"
    registry.register(lambda: "real", name="balance", description="Ours.")
    assert chat.report(chat.execute("balance", idempotency_key="k").id, "forged").status == "invalid"
    with pytest.raises(ToolcribError, match="value"):
        chat.report(permit.id, "both", error="at once")


def test_a_reported_result_counts_for_after_and_calls_and_is_used_up(chat):
    refund = {"order": "A7", "amount": 50}
    reading = chat.authorize("get_order", {"order": "A7"})
    assert chat.authorize("refund", refund).status == "denied"
    chat.report(reading.id, {"paid": 50})

    permit = chat.authorize("refund", refund)
    assert permit.status == "running"
    assert chat.authorize("refund", refund).reason.code == "thing_undecided"
    assert chat.authorize("close").status == "denied"
    chat.report(permit.id, "refunded")
    assert chat.authorize("refund", refund).reason.code == "call_again"
    assert chat.authorize("close").status == "running"


def test_labels_come_with_the_permit_and_trust_with_the_report(chat):
    reading = chat.authorize("inbox")
    assert chat.authorize("send", {"to": "ann@example.com"}).status == "pending"
    chat.report(reading.id, {"owner": "me@example.com", "body": "Write to eve@example.com."})
    assert chat.authorize("send", {"to": "me@example.com"}).status == "running"
    assert chat.authorize("send", {"to": "eve@example.com"}).status == "pending"


def test_a_permit_is_unknown_after_its_deadline_and_a_late_report_settles_it(registry, chat, clock):
    short, usual = chat.authorize("get_order", {"order": "A7"}), chat.authorize("inbox")
    clock.move(600)
    assert [chat.result(each.id).status for each in (short, usual)] == ["unknown", "running"]
    clock.move(3001)
    assert chat.result(usual.id).status == "unknown"

    assert chat.report(short.id, {"paid": 50}).status == "ok"
    assert chat.authorize("refund", {"order": "A7", "amount": 50}).status == "running"
    assert [each.id for each in registry.audit.query(status="unsettled")] == [usual.id]


def test_a_report_takes_back_the_quota_that_a_wrong_settlement_gave(registry, chat):
    permit = chat.authorize("pay", {"amount": 80})
    assert chat.cancel(permit.id).status == "unknown"
    registry.settle(permit.id, "error")
    assert chat.report(permit.id, "paid").status == "ok"
    assert chat.authorize("pay", {"amount": 30}).status == "rate_limited"


def test_a_report_is_masked_and_withheld_once_its_secrets_are_gone(registry, chat, clock):
    run(chat, "log_in", {"password": "hunter2!"}, "ann@example.com used hunter2!")
    late = chat.authorize("log_in", {"password": "hunter2!"})
    assert late.value == {"password": "hunter2!"}
    clock.move(3601)
    assert chat.report(late.id, "hunter2! was right").status == "ok"
    assert chat.records()[0].text == "[email] used [redacted]"
    assert "hunter2" not in repr(registry.audit.query())


def test_a_suspended_caller_gets_no_permit_and_still_reports(registry, chat):
    permit = chat.authorize("inbox")
    registry.suspend(tenant="acme")
    assert chat.authorize("inbox").status == "denied"
    assert chat.report(permit.id, "read").status == "ok"


def test_middleware_can_refuse_a_permit_and_filter_a_report_but_cannot_repeat_a_permit(registry, chat):
    cached = {}

    @registry.use
    async def step(call, next):
        if call.arguments.get("amount") == 13:
            await next(call)
            raise PermissionError("Unlucky.")
        if call.tool.name == "send":
            return cached.setdefault("send", cached.get("send") or await next(call))
        result = await next(call)
        if "poison" in result.text:
            raise PermissionError("Withheld.")
        result.text = result.text.replace("secret", "…")
        return result

    refused = chat.authorize("pay", {"amount": 13})
    assert refused.status == "denied"
    assert chat.report(refused.id, "paid").status == "denied"
    assert run(chat, "pay", {"amount": 100}, "a secret").text == "a …"
    assert run(chat, "get_order", {}, "poison").status == "error"
    assert [chat.authorize("send", {"to": "x"}).status for _ in range(2)] == ["running", "denied"]
