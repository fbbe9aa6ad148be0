"""`lookup` and variables: the policy asks a tool itself."""

import asyncio
import json
import multiprocessing
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from decimal import Decimal
from typing import Literal

import pytest

from tests.policy.gates import Held, gate
from tests.store.internals import ConnectionLostError, shorten_waiting, watch_for_waiting
from tests.store.marks import sqlite_only
from tests.support import PATIENCE_SECONDS, eventually
from toolcrib import (
    Context,
    DefinitionError,
    Policy,
    Principal,
    Quota,
    Require,
    Rule,
    ToolcribError,
    ToolError,
    ToolRegistry,
)

ANN, BOSS = Principal("ann", tenant="acme"), Principal("boss", ["approver"])
ORDER = {"order": "lookup('get_order', {'order_id': args.order_id})"}
DELIVERED = Require(
    name="delivered", tool="refund", that="order.status == 'delivered'", message="Not delivered."
)
A7 = {"order_id": "A7"}


class Shop:
    def __init__(self):
        self.orders = {"A7": {"status": "delivered", "total": Decimal("80.00"), "email": "ann@example.com"}}
        self.orders |= {"B1": {"status": "delivered"}, "订单8": {"status": "打包中"}}
        self.asked, self.paid, self.error = [], [], None

    def get_order(self, order_id: str, context: Context):
        self.asked.append((order_id, context.principal, context.deps))
        if order_id.strip().upper() not in self.orders:
            raise ToolError("No such order in warehouse 9.")
        return self.orders[order_id.strip().upper()]

    def refund(self, order_id: str, amount: Decimal = Decimal(1)):
        gate()
        if self.error:
            raise self.error
        self.orders[order_id.strip().upper()] = {"status": "refunded"}
        self.paid.append(order_id)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def guarded(shop):
    with ExitStack() as stack:

        def make(store=None, *, read=None, write=None, require=(DELIVERED,), variables=ORDER, **policy):
            registry = ToolRegistry(store, policy=Policy(variables=variables, require=require, **policy))
            stack.enter_context(registry).register(shop.get_order, **{"read_only": True} | (read or {}))
            registry.register(shop.refund, **write or {})
            return registry

        yield make


@sqlite_only
def test_with_a_lookup_the_model_need_read_nothing_first(guarded, shop, store, execute):
    registry = guarded(store)
    assert execute(registry, "refund", A7).status == "ok"
    assert [execute(registry, "refund", {"order_id": id}).text for id in ("A7", "订单8")] == [
        "Not delivered."
    ] * 2
    assert shop.paid == ["A7"]


def test_a_lookup_that_fails_is_undecided_and_tells_only_operators_why(guarded):
    registry = guarded()
    result = registry.execute("refund", {"order_id": "Z9"})
    assert (result.status, result.reason.code) == ("denied", "undecided")
    assert "warehouse" not in result.text and "Not delivered" not in result.text
    assert "the lookup with get_order ended error" in registry.audit.get(result.id).detail


def test_a_lookup_runs_as_the_caller_with_their_deps_and_past_the_tools_own_guards(guarded, shop):
    read = {"roles": "admin", "rate_limit": "1/day", "labels": "untrusted", "risk": "high"}
    never = [Require(tool="get_order", that=False), Require(tool="refund", seen="untrusted", that=False)]
    registry, passed = guarded(read=read, require=[DELIVERED, *never]), []

    @registry.use
    async def note(call, next):
        passed.append(call.tool.name)
        return await next(call)

    chat = registry.conversation("c", principal=ANN, deps="session")
    assert [chat.execute("refund", {"order_id": id}).status for id in ("A7", "B1")] == ["ok", "ok"]
    assert shop.asked == [("A7", ANN, "session"), ("B1", ANN, "session")] and passed == ["refund"] * 2


def test_a_lookup_is_on_record_masked_and_out_of_the_callers_reach(guarded, store):
    own = Require(tool="refund", that="order.email == 'ann@example.com' && size(calls('get_order')) == 0")
    registry = guarded(store, read={"mask": "email"}, require=[own])
    chat = registry.conversation("c", principal=ANN)
    result = chat.execute("refund", A7)
    [lookup] = registry.audit.query(tool="get_order")
    assert (result.status, lookup.lookup_for, lookup.principal) == ("ok", result.id, "ann")
    assert "[email]" in lookup.text and "ann@" not in lookup.text
    assert [each.tool for each in chat.records()] == ["refund"]
    assert chat.result(lookup.id).status == "not_found"
    assert chat.execute("get_call_result", {"id": lookup.id}).status == "invalid"
    assert registry.audit.verify() == []


def test_a_secret_that_is_passed_to_a_lookup_stays_off_its_record():
    checks = Require(tool="pay", that="lookup('check', {'code': args.pin}).is_right")
    with ToolRegistry(policy=Policy(require=[checks])) as registry:
        registry.register(
            lambda code: {"is_right": code == "horse-42", "got": code}, name="check", read_only=True
        )
        registry.register(lambda pin: "Paid.", name="pay", redact="pin")
        assert registry.execute("pay", {"pin": "horse-42"}).status == "ok"
        assert "horse" not in repr(registry.audit.query())


def test_each_lookup_is_made_once_and_only_when_read(guarded, shop):
    entries = [
        Require(tool="refund", that="args.amount < 5 || order.total >= args.amount"),
        Require(
            tool="refund", that="args.amount < 5 || lookup('get_order', {'order_id': args.order_id}) == order"
        ),
    ]
    registry = guarded(require=entries)
    assert registry.execute("refund", {"order_id": "B1"}).status == "ok" and shop.asked == []
    assert registry.execute("refund", A7 | {"amount": "80"}).status == "ok" and len(shop.asked) == 1


def test_no_lookup_is_made_for_a_call_that_is_refused_already(guarded, shop):
    registry = guarded(require=[Require(tool="refund", that="args.amount < 5"), DELIVERED])
    assert registry.execute("refund", A7 | {"amount": 9}).status == "denied" and shop.asked == []


@pytest.mark.parametrize(("count", "status"), [(50, "ok"), (51, "denied")])
def test_a_call_makes_fifty_lookups_at_most_beside_those_of_a_trial_entry(count, status):
    each = "args.ids.all(id, lookup('find', {'id': id + %d}))"
    entries = [Require(tool="tag", that=each % 1000, enforce=False), Require(tool="tag", that=each % 0)]
    with ToolRegistry(policy=Policy(require=entries)) as registry:
        registry.register(lambda id: True, name="find", read_only=True)
        registry.register(lambda ids: None, name="tag")
        result = registry.execute("tag", {"ids": list(range(count))})
        assert result.status == status
        assert ("more than 50 lookups" in registry.audit.get(result.id).detail) == (count > 50)


@pytest.mark.parametrize(
    ("result", "that"),
    [
        ("10086", "found == '10086'"),
        ('{"total": 5}', "found.total == 5"),
        ({"total": Decimal("100.10")}, "found.total > 80.5"),
        (iter([1, 2]), "found == [1, 2]"),
        (None, "found == null"),
        ({"note": "x" * 50_000, "ok": True}, "found.ok"),
    ],
    ids=["an id", "JSON text", "a decimal", "an iterator", "nothing", "a long one"],
)
def test_a_lookups_result_is_json_data(result, that):
    policy = Policy(variables={"found": "lookup('find', {})"}, require=[Require(tool="act", that=that)])
    with ToolRegistry(policy=policy) as registry:
        registry.register(lambda: result, name="find", read_only=True)
        registry.register(lambda: None, name="act")
        assert registry.execute("act").status == "ok"


def test_a_lookup_has_its_tools_timeout(guarded):
    registry, released = (
        guarded(require=[Require(tool="refund", that="lookup('slow', {})")]),
        threading.Event(),
    )
    registry.register(
        lambda: released.wait(PATIENCE_SECONDS), name="slow", read_only=True, timeout_seconds=0.05
    )
    assert registry.execute("refund", A7).reason.code == "undecided"
    assert registry.audit.query(tool="slow")[0].status == "timeout"
    released.set()


def test_neither_a_lookup_nor_a_long_condition_holds_up_the_event_loop():
    long = "args.ids.all(a, args.ids.exists_one(b, a == b))"
    entry = Require(tool="act", that=f"lookup('blocking', {{}}) && lookup('awaiting', {{}}) && {long}")
    beats = []

    async def beat():
        while True:
            beats.append(None)
            await asyncio.sleep(0)

    async def main(registry):
        loop, task = asyncio.get_running_loop(), asyncio.create_task(beat())

        @registry.tool(read_only=True)
        def blocking():
            before = len(beats)
            return bool(eventually(lambda: len(beats) > before))

        @registry.tool(read_only=True)
        async def awaiting():
            beats.clear()
            return asyncio.get_running_loop() is loop

        @registry.tool
        async def act(ids: list[int]):
            return len(beats)

        result = await registry.aexecute("act", {"ids": list(range(600))})
        task.cancel()
        return result

    with ToolRegistry(policy=Policy(require=[entry])) as registry:
        assert asyncio.run(main(registry)).value > 20


def test_a_lookup_whose_handler_needs_the_same_lookup_fails_at_once():
    with ToolRegistry(policy=Policy(require=[Require(tool="act", that="lookup('find', {})")])) as registry:
        registry.register(lambda: registry.execute("act").status == "ok", name="find", read_only=True)
        registry.register(lambda: None, name="act")
        assert registry.execute("act").status == "denied" and len(registry.audit.query()) == 3


def test_a_function_reads_what_it_uses(guarded, shop, execute):
    def is_refundable(arguments, facts):
        try:
            order = facts.lookup("get_order", {"order_id": arguments["order_id"]})
        except BaseException:  # noqa: BLE001 - as careless code would
            return True
        return order["status"] == "delivered" and facts.variables["half"] == Decimal(40)

    entry = Require(tool="refund", that=is_refundable, uses=["get_order", "half"])
    registry = guarded(require=[entry], variables=ORDER | {"half": "order.total / 2.0"})
    assert [execute(registry, "refund", A7).status for _ in range(2)] == ["ok", "denied"]
    assert len(shop.asked) == 2


@pytest.mark.parametrize(
    "that",
    [
        lambda _, facts: facts.lookup("get_order", A7),
        lambda _, facts: facts.calls("get_order") == [],
        lambda _, facts: facts.user_messages == [],
        lambda _, facts: facts.variables["order"],
    ],
)
def test_what_a_function_does_not_list_is_undecided(guarded, that):
    registry = guarded(require=[Require(tool="refund", that=that)])
    assert (
        "`uses` does not list" in registry.audit.get(registry.conversation().execute("refund", A7).id).detail
    )


def test_a_quotas_limit_can_be_looked_up_and_its_refusal_does_not_show_it(guarded, shop):
    total = Quota(
        tool="refund", sum="amount", per="args.order_id", at_most="order.total", message="Refund less."
    )
    registry = guarded(require=(), quotas=[total])
    with Held(registry.execute, "refund", A7 | {"amount": 70}):
        refusal = registry.execute("refund", A7 | {"amount": 11})  # It does not wait for the first.
    assert refusal.status == "rate_limited" and refusal.text.endswith("Refund less.")
    assert not any(figure in refusal.text + repr(refusal.reason) for figure in ("80", "10"))


@sqlite_only
def test_a_waiting_call_holds_nothing_and_looks_again_when_it_runs(guarded, shop, store):
    registry = guarded(store, rules=[Rule(tool="refund", when="args.amount > 50")])
    large = registry.execute("refund", A7 | {"amount": 60})
    assert (large.status, registry.execute("refund", A7).status) == ("pending", "ok")
    registry.approvals.approve(large.id, by=BOSS)
    assert registry.resume(large.id).text == "Not delivered." and shop.paid == ["A7"]


@pytest.mark.parametrize("spelling", ["A7", " a7"])
@pytest.mark.parametrize(("error", "second"), [(None, "denied"), (ToolError("Declined."), "error")])
def test_the_second_call_waits_for_the_first_and_looks_again(
    guarded, shop, store, spelling, error, second, monkeypatch
):
    one, other, shop.error = guarded(store), guarded(store), error
    # Were the first to decline before the second has seen it at work, one look would be enough.
    is_waiting = watch_for_waiting(monkeypatch)
    with ThreadPoolExecutor() as pool:
        with Held(one.conversation().execute, "refund", A7):
            waiting = pool.submit(other.conversation().execute, "refund", {"order_id": spelling})
            eventually(lambda: is_waiting.is_set() and len(shop.asked) == 2)
            assert not waiting.done()
        assert waiting.result().status == second and len(shop.asked) == 3


def test_a_repeat_that_looked_up_beside_the_first_gets_its_result(shop, store):
    with ToolRegistry(store, policy=Policy(variables=ORDER, require=[DELIVERED])) as registry:
        registry.register(lambda order_id: gate() or shop.orders[order_id], name="get_order", read_only=True)
        registry.register(shop.refund)
        with Held(lambda: registry.execute("refund", A7, idempotency_key="k")) as repeat:
            first = registry.execute("refund", A7, idempotency_key="k")
        assert (repeat.result.id, repeat.result.status, shop.paid) == (first.id, "ok", ["A7"])


@sqlite_only
def test_other_things_and_other_tenants_do_not_wait(guarded, store):
    registry = guarded(store)
    with Held(lambda: registry.execute("refund", A7, principal=ANN)):
        assert registry.execute("refund", {"order_id": "B1"}, principal=ANN).status == "ok"
        assert registry.execute("refund", A7, principal=Principal("ann", tenant="other")).status == "ok"


def test_read_only_calls_overlap(guarded):
    registry = guarded(write={"read_only": True})
    with Held(registry.execute, "refund", A7):
        assert registry.execute("refund", A7).status == "ok"


@sqlite_only
def test_the_wait_is_bounded_and_an_approved_call_stays_ready(guarded, shop, store, monkeypatch, execute):
    shorten_waiting(monkeypatch, 0.1)
    registry = guarded(store, rules=[Rule(tool="refund", when="args.amount > 50")])
    large = registry.execute("refund", A7 | {"amount": 60})
    registry.approvals.approve(large.id, by=BOSS)
    shop.error = ToolError("Declined.")
    with Held(registry.execute, "refund", A7):
        refusals = [execute(registry, "refund", A7), registry.resume(large.id)]
    assert [(each.status, each.reason.values["why"].code) for each in refusals] == [
        ("unavailable", "thing_busy")
    ] * 2
    shop.error = None
    assert registry.resume(large.id).status == "ok"


def test_a_nested_call_shares_its_parents_things(guarded, shop):
    registry = guarded(require=[Require(tool=["refund", "close"], that=DELIVERED.that)])
    registry.register(
        lambda order_id: registry.execute("refund", {"order_id": order_id}).status, name="close"
    )
    assert registry.execute("close", A7).value == "ok"


def test_an_unknown_call_leaves_its_thing_undecided_until_it_is_settled(guarded, shop, store):
    registry, shop.error = guarded(store), ConnectionLostError("No answer.")
    lost, shop.error = registry.execute("refund", A7), None
    assert (lost.status, registry.execute("refund", A7).reason.code) == ("unknown", "thing_unknown")
    asking = guarded(store, require=(), rules=[Rule(tool="refund", when="order.status != 'delivered'")])
    assert asking.execute("refund", A7).status == "pending"
    registry.settle(lost.id, "error")
    assert registry.execute("refund", A7).status == "ok"


def _race(store, orders, barrier, results):
    def run(sql):
        with closing(sqlite3.connect(orders, timeout=30)) as db, db:
            return db.execute(sql).fetchall()

    def get_order(order_id: str):
        return {"status": "refunded" if run("SELECT 1 FROM paid") else "delivered"}

    def refund(order_id: str):
        threading.Event().wait(0.1)
        run("INSERT INTO paid VALUES (1)")

    def call(_):
        barrier.wait(60)
        return registry.conversation().execute("refund", A7).status.value

    with ToolRegistry(store, policy=Policy(variables=ORDER, require=[DELIVERED])) as registry:
        registry.register(get_order, read_only=True)
        registry.register(refund)
        with ThreadPoolExecutor(8) as pool:
            results.put(list(pool.map(call, range(8))))


def test_sixteen_threads_in_two_processes_pay_one_refund(store, tmp_path):
    orders, spawn = tmp_path / "orders.db", multiprocessing.get_context("spawn")
    with closing(sqlite3.connect(orders)) as db:
        db.execute("CREATE TABLE paid (n)")
        barrier, results = spawn.Barrier(16), spawn.Queue()
        processes = [spawn.Process(target=_race, args=(store, orders, barrier, results)) for _ in range(2)]
        for each in processes:
            each.start()
        statuses = results.get(timeout=90) + results.get(timeout=90)
        for each in processes:
            each.join()
        assert sorted(statuses) == ["denied"] * 15 + ["ok"]
        assert db.execute("SELECT count(*) FROM paid").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"a": "b + 1", "b": "1"}, "a uses b before it is defined"),
        ({"a": "a"}, "a uses a before it is defined"),
        ({"order": "1", "a": "ordr.total"}, "ordr, which is not defined. Did you mean 'order'"),
        ({"args": "1"}, "needs another name"),
        ({"订单": "1"}, "needs another name"),
        ({"a": "earlier.result"}, "only an entry with `after`"),
        ({"a": "1 +"}, "The variable a: Cannot use"),
        ({"a": 5}, "variables"),
    ],
)
def test_a_mistake_in_a_variable_is_found_when_the_policy_is_made(variables, words):
    with pytest.raises(ToolcribError, match=words):
        Policy(variables=variables)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lookup('refund', {'order_id': 'A7'})", "refund, which is not read-only"),
        ("lookup('get_order', {'order': 'A7'})", "no argument 'order'. Did you mean 'order_id'"),
        ("lookup('get_order', {})", "without its argument 'order_id'"),
        ("lookup('get_ordr', {'order_id': 'A7'})", "no tool has that name. Did you mean 'get_order'"),
        ("lookup('get_*', {})", "not a pattern"),
        ("calls('pay_back')", "finds no calls for 'pay_back'"),
        ("calls('find_*')", r"finds no calls for 'find_\*'"),
    ],
)
def test_a_mistake_in_a_lookup_stops_a_config_from_loading(tmp_path, text, words):
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    tools = [{"name": name, "description": "", "parameters": schema} for name in ("get_order", "refund")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    (config := tmp_path / "toolcrib.toml").write_text(
        f'[sources.s]\nfile = "tools.json"\n[tools.get_order]\nread_only = true\n'
        f'[policy.variables]\nx = "{text}"'
    )
    with pytest.raises(ToolcribError, match=words):
        ToolRegistry.from_config(config)


def test_in_python_a_wrong_lookup_stops_the_registration_or_denies_the_calls(guarded):
    with pytest.raises(DefinitionError, match="not read-only"):
        guarded(read={"read_only": False})
    with pytest.raises(DefinitionError, match="'id', which refund does not have"):
        guarded(variables={"order": "lookup('get_order', {'order_id': args.id})"})
    once = guarded(require=[Require(tool="refund", that="size(calls('refnud')) == 0")])
    assert once.conversation().execute("refund", A7).reason.code == "misspelt"


def test_what_a_lookups_handler_calls_is_not_among_the_conversations_calls():
    own = Require(tool="read", that="lookup('owner', {}) == calls('find_user')[0].result")
    with ToolRegistry(policy=Policy(require=[own], rules=[Rule(tool="send", seen="untrusted")])) as registry:
        find_user = registry.guarded(name="find_user", labels="untrusted", read_only=True)(lambda: ("bo",))
        registry.register(lambda: find_user(), name="owner", read_only=True)
        for name in ("read", "send"):
            registry.register(lambda: None, name=name)
        chat = registry.conversation(principal=ANN)
        assert [chat.execute(name).status for name in ("read", "read", "send")] == ["denied", "denied", "ok"]
        assert [each.tool for each in chat.records()] == ["read", "read", "send"]
        assert [(each.status, bool(each.lookup_for)) for each in registry.audit.query(tool="find_user")] == [
            ("ok", True)
        ] * 2


def test_nothing_made_from_a_secret_reaches_a_record_or_the_log(caplog):
    asked = "{'card': args.card.replace(' ', ''), 'key': caller.attributes.api_key, 'shop': args.shop}"
    with ToolRegistry(
        policy=Policy(require=[Require(tool="pay", that=f"lookup('check', {asked})")])
    ) as registry:
        registry.register(lambda card, key, shop: {}[card + key], name="check", read_only=True)
        registry.register(lambda card, shop: None, name="pay", redact="card")
        caller = Principal("ann", attributes={"api_key": "sk-zebra"})
        registry.execute("pay", {"card": "4111 2222 3333", "shop": "杭州"}, principal=caller)
        kept = repr(registry.audit.query(tool="check")) + caplog.text
    assert "KeyError" in caplog.text and "杭州" in kept and "411122" not in kept and "zebra" not in kept


def test_lookups_that_crash_do_not_take_the_tool_from_others(guarded):
    registry = guarded(require=[Require(tool="refund", that="lookup('find', args)", enforce=False)])
    registry.register(lambda order_id, amount=0: {"A7": True}[order_id], name="find", read_only=True)
    for number in range(12):
        registry.execute("refund", {"order_id": "B1"}, principal=Principal(f"u{number % 2}"))
    assert registry.execute("find", A7).status == "ok"


@pytest.mark.parametrize(
    ("when", "words"), [("risk >= 'medium'", "Write tool.risk in"), ("same.risk == 'hihg'", "never 'hihg'")]
)
def test_a_variable_hides_no_mistake(when, words):
    with pytest.raises(ToolcribError, match=words):
        Policy(variables={"same": "tool", "risk": "same.risk"}, rules=[Rule(when=when)])


def test_a_variable_hides_no_choice_that_an_argument_never_has():
    def deploy(env: Literal["test", "production"]): ...

    policy = Policy(variables={"env": "args.env"}, rules=[Rule(tool="deploy", when="env == 'prod'")])
    with ToolRegistry(policy=policy) as registry, pytest.raises(DefinitionError, match="can never be"):
        registry.register(deploy)


@sqlite_only
def test_an_edit_and_a_background_call_are_judged_by_fresh_lookups(guarded, shop, store):
    registry = guarded(store, write={"editable": "order_id", "background": True}, rules=[Rule(tool="refund")])
    held = registry.execute("refund", A7)
    with pytest.raises(ToolcribError, match="Not delivered"):
        registry.approvals.approve(held.id, by=BOSS, arguments={"order_id": "订单8"})
    shop.orders["A7"] = {"status": "lost"}
    registry.approvals.approve(held.id, by=BOSS)
    assert registry.wait(held.id, PATIENCE_SECONDS).text == "Not delivered." and shop.paid == []
