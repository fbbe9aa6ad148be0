"""`suspend` stops one caller, one tenant or everyone in every process, and loses nothing of theirs."""

import multiprocessing
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from tests.in_process import command, run_in
from tests.support import eventually
from toolcrib import Agent, Context, Limits, Policy, Principal, Quota, ToolcribError, ToolRegistry
from toolcrib.testing import ScriptedModel

BOT, OTHER = Principal("key:bot1", tenant="acme"), Principal("key:bot10", tenant="acme")
NAMESAKE, BOSS = Principal("key:bot1", tenant="globex"), Principal("boss", ["approver"])


@pytest.fixture
def effects():
    return []


@pytest.fixture
def open_shop(effects):
    def act(n: int = 0):
        effects.append(n)

    def open_shop(store=None, **settings):
        registry = ToolRegistry(store, **settings)
        registry.register(act)
        registry.register(act, name="refund", risk="high")
        registry.register(act, name="later", background=True)
        return registry

    return open_shop


@pytest.mark.parametrize(
    ("named", "stopped"),
    [
        ({"principal": BOT}, [BOT]),
        ({"principal": "key:bot1", "tenant": "acme"}, [BOT]),
        ({"tenant": "acme"}, [BOT, OTHER]),
        ({"everyone": True}, [BOT, OTHER, NAMESAKE, None]),
    ],
)
def test_exactly_those_who_are_named_are_denied_on_record(open_shop, execute, named, stopped):
    with open_shop() as shop:
        shop.suspend(**named, by=BOSS)
        results = {who: execute(shop, "act", principal=who) for who in (BOT, OTHER, NAMESAKE, None)}
        assert [who for who, result in results.items() if result.status == "denied"] == stopped
        assert shop.audit.get(results[BOT].id).reason.code == "suspended"
        assert shop.execute("refund", principal=BOT).status == "denied" and not shop.approvals.pending()
        assert [each.by for each in shop.suspensions()] == ["boss"]
        assert (shop.unsuspend(**named), shop.unsuspend(**named)) == (True, False)
        assert execute(shop, "act", principal=BOT).status == "ok"
        assert [each.kind for each in shop.audit.events(call_id="")] == ["suspended", "unsuspended"]


def test_an_approver_who_is_suspended_by_name_can_make_nothing_run(open_shop, effects):
    with open_shop() as shop:
        first, second = (shop.execute("refund", {"n": n}, principal=BOT).id for n in (1, 2))
        shop.suspend(principal=BOSS)
        with pytest.raises(ToolcribError, match="this approver is suspended"):
            shop.approvals.approve(first, by=BOSS)
        assert shop.approvals.get(first).status == "pending" and not effects
        assert shop.approvals.reject(second, by=BOSS).status == "rejected"
        shop.unsuspend(principal=BOSS)
        shop.suspend(everyone=True)
        assert shop.approvals.approve(first, by=BOSS).status == "approved"


def test_a_suspension_reaches_a_running_process_and_one_that_starts_later(open_shop, store):
    with open_shop(store) as operator, open_shop(store) as running:
        operator.suspend(principal=BOT)
        eventually(lambda: running.execute("act", principal=BOT).status == "denied")
        with open_shop(store) as new:
            assert new.execute("act", principal=BOT).status == "denied"
        operator.unsuspend(principal=BOT)
        eventually(lambda: running.execute("act", principal=BOT).status == "ok")


def test_a_suspension_reaches_a_forked_child(open_shop, tmp_path):
    def child():
        said.put(shop.execute("act", principal=BOT).status)
        eventually(lambda: shop.execute("act", principal=BOT).status == "denied")

    fork = multiprocessing.get_context("fork")
    with open_shop(tmp_path / "toolcrib.db") as shop:
        said = fork.Queue()
        (process := fork.Process(target=child)).start()
        assert said.get(timeout=15) == "ok"
        shop.suspend(principal=BOT)
        process.join(30)
        assert process.exitcode == 0


def test_an_approved_call_waits_at_once_and_runs_when_it_is_lifted(open_shop, store, effects):
    with open_shop(store) as operator, open_shop(store) as shop, ThreadPoolExecutor() as pool:
        id = shop.execute("refund", {"n": 1}, principal=BOT).id
        operator.suspend(principal=BOT)
        operator.approvals.approve(id, by=BOSS)
        held = shop.resume(id)
        assert (held.status, held.reason.code, effects) == ("pending", "waits_suspended", [])
        waiting = pool.submit(shop.wait, id, 15)
        assert shop.wait(id, 0.1).status == "pending"
        operator.unsuspend(principal=BOT)
        assert (waiting.result().status, effects) == ("ok", [1])


def test_a_repeat_with_its_key_still_learns_what_became_of_the_call(open_shop, effects):
    with open_shop() as shop:
        done, ready = (shop.execute(name, principal=BOT, idempotency_key=name) for name in ("act", "refund"))
        shop.approvals.approve(ready.id, by=BOSS)
        shop.suspend(principal=BOT)
        again = [
            shop.execute(name, principal=BOT, idempotency_key=name) for name in ("act", "refund", "later")
        ]
        assert [each.status for each in again] == ["ok", "pending", "denied"]
        assert ([each.id for each in again[:2]], effects) == ([done.id, ready.id], [0])


def test_queued_calls_wait_and_hold_up_nobody_else(open_shop, store, effects):
    with open_shop(store, limits=Limits(background_workers=0)) as caller:
        ids = [caller.execute("later", {"n": 1}, principal=BOT).id for _ in range(5)]
        other = caller.execute("later", {"n": 2}, principal=OTHER).id
        caller.suspend(principal=BOT)
        with open_shop(store, limits=Limits(background_workers=2)) as worker:
            assert (worker.wait(other, 15).status, effects) == ("ok", [2])
            caller.unsuspend(principal=BOT)
            assert [worker.wait(id, 15).status for id in ids] == ["ok"] * 5


def test_a_call_whose_approver_was_still_deciding_keeps_its_approval_and_spends_nothing(open_shop, effects):
    policy = Policy(quotas=[Quota(tool="refund", at_most=1)])
    with open_shop(policy=policy, approver=lambda _: shop.suspend(everyone=True) or True) as shop:
        held = shop.execute("refund", principal=BOT)
        assert (held.status, effects) == ("pending", [])
        shop.unsuspend(everyone=True)
        assert shop.resume(held.id).status == "ok"


@pytest.mark.parametrize("is_approved_at_once", [True, False])
def test_an_agents_run_stays_paused_until_it_is_lifted(open_shop, effects, is_approved_at_once):
    with open_shop(approver=lambda _: shop.suspend(everyone=True) or is_approved_at_once or None) as shop:
        agent = Agent(ScriptedModel([("refund", {"n": 1}), "Done."]), shop)
        run = agent.run("Refund it.", principal=BOT)
        for each in shop.approvals.pending():
            shop.approvals.approve(each.id, by=BOSS)
        assert (run.status, agent.resume(run.id).status, effects) == ("paused", "paused", [])
        shop.unsuspend(everyone=True)
        assert (agent.resume(run.id).output, effects) == ("Done.", [1])


def test_an_answer_does_not_let_a_suspended_callers_handler_go_on(registry):
    class Consent(BaseModel):
        yes: bool

    @registry.tool
    async def ask(context: Context):
        return (await context.ask("Sure?", Consent)).yes

    id = registry.execute("ask", principal=BOT).id
    registry.suspend(principal=BOT)
    held = registry.answer(id, {"yes": True})
    assert (held.status, held.question) == ("pending", None) and registry.result(id).question
    registry.unsuspend(principal=BOT)
    assert registry.answer(id, {"yes": True}).value is True


def test_a_suspension_covers_those_whom_a_key_acts_for_and_what_a_handler_calls_for_them(open_shop, tmp_path):
    def relay():
        shop.suspend(principal=OTHER)
        return shop.execute("act", principal=Principal("service")).status

    (tmp_path / "toolcrib.toml").write_text('store = "toolcrib.db"')
    command(tmp_path, "keys", "create", "app", "--role", "delegate")
    with open_shop(tmp_path / "toolcrib.db") as shop:
        shop.register(relay)
        shop.suspend(principal="key:app")
        assert shop.execute("act", principal=Principal("key:app/ann", tenant="acme")).status == "denied"
        assert shop.execute("relay", principal=OTHER).value == "denied"


@pytest.mark.parametrize(
    "named", [{}, {"principal": ""}, {"tenant": ""}, {"everyone": "no"}, {"tenant": "acme", "everyone": True}]
)
def test_naming_nobody_or_too_much_is_an_error(registry, named):
    for change in (registry.suspend, registry.unsuspend):
        with pytest.raises(ToolcribError):
            change(**named)
    assert registry.suspensions() == []


def test_an_id_of_another_tenant_is_an_error_that_names_the_tenant(registry):
    registry.suspend(principal="key:bot1")  # A slip, before its first call.
    registry.execute("anything", principal=BOT)
    assert [each.has_called for each in registry.suspensions()] == [False]
    with pytest.raises(ToolcribError, match="only in another tenant, 'acme'"):
        registry.suspend(principal="key:bot1")
    assert registry.unsuspend(principal="key:bot1")


def test_a_callers_first_call_that_lands_meanwhile_is_not_taken_for_another_tenants(
    open_shop, tmp_path, monkeypatch
):
    def call_before_a_search(sql):
        if "FROM toolcrib_calls WHERE id IN" in sql and "tenant IN" not in sql and not made:
            made.append(other.execute("refund", principal=BOT))

    def watched(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(call_before_a_search)
        return connection

    connect, made = sqlite3.connect, []
    with open_shop(tmp_path / "toolcrib.db") as other:
        monkeypatch.setattr(sqlite3, "connect", watched)
        with open_shop(tmp_path / "toolcrib.db") as shop:
            shop.suspend(principal=BOT)
            assert [each.status for each in made] == ["pending"]
            assert shop.execute("act", principal=BOT).status == "denied"


def test_a_tenant_lifts_only_what_it_suspended_itself_and_nobody_their_own(registry):
    admin = Principal("mei", ["admin"], tenant="acme")
    registry.execute("anything", principal=BOT)
    for named in ({"everyone": True}, {"tenant": "globex"}, {"principal": NAMESAKE}):
        with pytest.raises(ToolcribError, match="reaches beyond"):
            registry.suspend(**named, by=admin)
    registry.suspend(principal="key:bot1", by=admin)
    with pytest.raises(ToolcribError, match="their own"):
        registry.unsuspend(principal=BOT, by=BOT)
    assert registry.unsuspend(principal="key:bot1", by=admin)
    for by in (BOSS, admin):
        registry.suspend(tenant="acme", by=by)
    with pytest.raises(ToolcribError, match="outside the tenant"):
        registry.unsuspend(tenant="acme", by=admin)
    assert registry.unsuspend(tenant="acme", by=BOSS) and registry.suspensions() == []


def test_the_commands_say_whom_they_stopped_and_erased(open_shop, tmp_path):
    def run(*words):
        done = run_in(tmp_path, *words)
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "toolcrib.toml").write_text('store = "toolcrib.db"\n[local]\ntenant = "acme"\n')
    with open_shop(tmp_path / "toolcrib.db") as shop:
        shop.execute("refund", principal=BOT)
        shop.execute("refund", principal=NAMESAKE)
        who = "the caller key:bot1 of the tenant acme"
        assert (run("suspend")[0], run("suspend", "--everyone")[0]) == (2, 2)
        assert run("suspend", "--principal", "key:bot1") == (0, f"Suspended {who}.\n")
        assert who in run("suspensions")[1]
        assert run("unsuspend", "--tenant", "acme") == (
            1,
            f"There is no suspension of the tenant acme.\nStill suspended: {who}.\n",
        )
        assert run("audit", "erase", "key:bot1")[1].startswith(f"Erased {who}. Calls changed: 1.")
        assert [each.erased for each in shop.audit.query()] == [False, True]
