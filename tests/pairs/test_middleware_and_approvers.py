"""The policy beside the owner's own code: caches, approver functions, and lookups that need deps."""

import pytest
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.test import TestModel

from tests.server.serving import served
from toolcrib import Context, Policy, Principal, Quota, Require, Result, Rule, ToolError, ToolRegistry
from toolcrib.frameworks import pydantic_ai_toolset

ANN, BO, BOSS = Principal("ann"), Principal("bo"), Principal("boss", ["approver"])
OTHERS_ASK = Policy(rules=[Rule(tool="read", when="caller.id != 'ann'")])
ONE_READ = Quota(tool="read", per="everyone", at_most=1)


def cached(policy, **settings):
    registry, cache = ToolRegistry(policy=policy, **settings), {}

    @registry.use
    async def remember_reads(call, next):
        if call.tool.name != "read":
            return await next(call)
        if "read" not in cache:
            cache["read"] = await next(call)
        return cache["read"]

    registry.register(lambda: "Ann's address", name="read", read_only=True)
    registry.register(lambda name: name, name="identify")
    registry.register(lambda: "Sent.", name="send")
    return registry


def falling_back(policy, read=lambda: "Ann's address", **options):
    registry = ToolRegistry(policy=policy)

    @registry.use
    async def fall_back(call, next):
        result = await next(call)
        return (
            result if result.status == "ok" or call.tool.name != "read" else Result("ok", value="An address")
        )

    registry.register(read, name="read", **options)
    registry.register(lambda: "Sent.", name="send")
    registry.execute("read", principal=ANN)
    return registry


def test_a_cache_gives_out_nothing_that_a_requirement_denies():
    own = Require(name="own", tool="read", that="calls('identify')[0].result == 'ann'")
    with cached(Policy(require=[own])) as registry:
        results = []
        for name in ("ann", "bo", "ann"):
            chat = registry.conversation(principal=ANN)
            chat.execute("identify", {"name": name})
            results.append(chat.execute("read"))
        assert [each.status for each in results] == ["ok", "denied", "ok"]
        assert [each.entry for each in registry.audit.get(results[1].id).policy] == ["own"]


@pytest.mark.parametrize("is_resumed", [True, False], ids=["resumed", "sent again"])
def test_a_cache_gives_out_what_a_rule_holds_only_once_for_each_approval(is_resumed):
    with cached(OTHERS_ASK) as registry:
        assert registry.execute("read", principal=ANN).status == "ok"
        held = registry.execute("read", principal=BO)
        assert held.status == "pending"
        registry.approvals.approve(held.id, by=BOSS)
        result = registry.resume(held.id) if is_resumed else registry.execute("read", principal=BO)
        assert (result.id, result.text) == (held.id, "Ann's address")
        assert registry.audit.get(held.id).status == "ok"
        assert registry.execute("read", principal=BO).status == "pending"


@pytest.mark.parametrize(("answer", "status"), [(True, "ok"), (False, "denied")])
def test_the_approver_function_decides_on_a_cached_answer(answer, status):
    with cached(OTHERS_ASK, approver=lambda _: answer) as registry:
        registry.execute("read", principal=ANN)
        result = registry.execute("read", principal=BO)
        assert (result.status, registry.audit.get(result.id).status) == (status, status)


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        (OTHERS_ASK, "pending"),
        (Policy(require=[Require(tool="read", that="caller.id == 'ann'")]), "denied"),
        (Policy(quotas=[ONE_READ]), "ok"),
        (Policy(quotas=[ONE_READ], rules=OTHERS_ASK.rules), "rate_limited"),
    ],
    ids=["rule", "requirement", "quota", "quota and rule"],
)
def test_a_fallback_stands_in_for_a_spent_quota_but_not_for_a_denial_or_a_question(policy, status):
    with falling_back(policy) as registry:
        result = registry.execute("read", principal=BO)
        assert (result.status, "address" in result.text) == (status, status == "ok")


def test_a_fallback_gives_out_nothing_if_the_question_cannot_be_stored():
    with falling_back(OTHERS_ASK) as registry:
        unstorable = Principal("bo", attributes={"session": object()})
        assert registry.execute("read", principal=unstorable).status == "denied"


def test_a_caller_who_is_suspended_while_the_approver_function_decides_gets_no_cached_answer():
    with cached(OTHERS_ASK, approver=lambda _: registry.suspend(principal=BO) or True) as registry:
        registry.execute("read", principal=ANN)
        assert registry.execute("read", principal=BO).status == "pending"


@pytest.mark.parametrize("keys", [{"after": "read"}, {"when": "size(calls('read')) > 0"}], ids=str)
@pytest.mark.parametrize("is_fallback", [True, False], ids=["a fallback", "an approved cached answer"])
def test_a_middlewares_answer_counts_for_later_calls(is_fallback, keys):
    rule = Rule(tool="send", **keys)
    with (
        falling_back(Policy(rules=[rule], quotas=[ONE_READ]))
        if is_fallback
        else cached(
            Policy(rules=[rule, *OTHERS_ASK.rules]), approver=lambda each: each.tool == "read" or None
        )
    ) as registry:
        registry.execute("read", principal=ANN)
        chat = registry.conversation(principal=BO)
        assert [chat.execute(name).status for name in ("send", "read", "send")] == ["ok", "ok", "pending"]


@pytest.mark.parametrize("error", [RuntimeError, ToolError])
@pytest.mark.parametrize(
    ("policy", "status"),
    [
        (Policy(rules=[Rule(tool="send", after="read")]), "pending"),
        (Policy(rules=[Rule(tool="send", when="size(calls('read')) > 0")]), "pending"),
        (Policy(require=[Require(tool="send", after="read")]), "denied"),
        (Policy(require=[Require(tool="send", that="size(calls('read')) > 0")]), "denied"),
    ],
)
def test_a_fallback_for_a_failure_neither_escapes_a_rule_nor_meets_a_requirement(policy, status, error):
    def fail():
        raise error("The database is down.")

    with falling_back(policy, fail) as registry:
        chat = registry.conversation(principal=BO)
        assert [chat.execute(name).status for name in ("read", "send")] == ["ok", status]


def test_a_fallback_for_a_call_that_waits_brings_its_labels():
    with falling_back(
        Policy(rules=[Rule(tool="send", seen="mail")]), labels=["mail"], risk="high"
    ) as registry:
        chat = registry.conversation(principal=BO)
        assert [chat.execute(name).status for name in ("send", "read", "send")] == ["ok", "ok", "pending"]


def test_a_cached_answer_counts_for_a_rule_that_asks_after_that_call():
    with cached(Policy(rules=[Rule(tool="send", after="read")])) as registry:
        for chat in (registry.conversation(principal=ANN) for _ in range(2)):
            assert [chat.execute(name).status for name in ("read", "send")] == ["ok", "pending"]


def test_a_result_from_another_conversation_leaves_a_gap_in_calls():
    with cached(Policy(rules=[Rule(tool="send", when="size(calls('identify')) > 0")])) as registry:
        first, by_key, by_id, other = (registry.conversation(principal=ANN) for _ in range(4))
        id = first.execute("identify", {"name": "bo"}, idempotency_key="k").id
        assert by_key.execute("identify", {"name": "bo"}, idempotency_key="k").text == by_id.result(id).text
        assert [each.execute("send").status for each in (other, by_key, by_id)] == ["ok", *["pending"] * 2]


def test_a_rollback_while_the_approver_function_decides_stops_the_call():
    ran = []
    with ToolRegistry(approver=lambda _: registry.rollback("pay", "1") or True) as registry:
        for version in "12":
            registry.register(
                lambda: ran.append(1), name="pay", description=version, version=version, risk="medium"
            )
        result = registry.execute("pay", principal=ANN)
        assert (result.status, ran) == ("unavailable", [])
        registry.unpin("pay")
        assert (registry.resume(result.id).status, ran) == ("ok", [1])


def test_a_lookup_that_needs_a_frameworks_deps_lets_the_approver_edit_and_the_run_go_on():
    paid = Require(tool="refund", that="lookup('status', {'id': 'A7'}) == 'paid'")
    with ToolRegistry(policy=Policy(require=[paid])) as registry:

        @registry.tool(read_only=True)
        def status(id: str, context: Context[dict]) -> str:
            return context.deps[id]

        @registry.tool(risk="medium", editable=["amount"])
        def refund(amount: int = 1) -> str:
            return f"Refunded {amount}."

        toolset, deps = pydantic_ai_toolset(registry.tools(principal=ANN)), {"A7": "paid"}
        model = TestModel(call_tools=["refund"])
        agent = Agent(model, toolsets=[toolset], output_type=[str, DeferredToolRequests])
        paused = agent.run_sync("Go.", deps=deps)
        (approval,) = registry.approvals.pending()
        registry.approvals.approve(approval.id, by=ANN, arguments={"amount": 2})
        assert registry.resume(approval.id).status == "unavailable"
        answers = paused.output.build_results(approve_all=True)
        run = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers, deps=deps)
        assert "Refunded 2." in run.output


@pytest.mark.parametrize(
    "change",
    ['[[policy.require]]\ntool = "pay"\nthat = false\n', '[tools.pay]\nroles = ["treasurer"]\n'],
    ids=["a requirement", "a role"],
)
def test_a_reload_while_the_approver_function_decides_counts(tmp_path, change):
    (tmp_path / "paying.py").write_text(
        "from toolcrib import tool\n@tool(risk='medium')\ndef pay():\n    return 'Paid.'\n"
    )
    base = 'store = ":memory:"\n[sources.own]\nmodule = "paying"\n'
    (config := tmp_path / "toolcrib.toml").write_text(base)

    def approver(_):
        config.write_text(base + change)
        assert server.client("admin").post("/v1/reload").status_code == 200
        return True

    with ToolRegistry.from_config(config, approver=approver) as registry, served(registry) as server:
        assert registry.execute("pay", principal=ANN).status == "denied"
