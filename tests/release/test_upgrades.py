"""What the policy remembered under a release still holds after the upgrade, even one that was killed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release import bank, shop
from tests.release.bank import A7, ANN, BOB, BOSS, ELSEWHERE
from tests.store.by_hand import copy_of, editor, tables_of
from tests.support import ROOT
from toolcrib import Policy, Require, ToolRegistry

BANK = Path(bank.__file__).read_text(encoding="utf-8")
WRITE_SHOP = "import json, sys; from tests.release import shop; print(json.dumps(shop.write(sys.argv[1])))"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def written(request, release_0_2, tmp_path_factory):
    """A store that release 0.2 writes once, and what it noted."""
    if request.param == "postgres":
        store = request.getfixturevalue("postgres").new_database()
    else:
        store = str(tmp_path_factory.mktemp("bank") / "bank.db")
    return store, json.loads(release_0_2.run(BANK, store))


@pytest.fixture
def copy(request, written, tmp_path):
    if "://" in written[0]:
        return request.getfixturevalue("postgres").new_database(like=written[0])
    return str(shutil.copytree(Path(written[0]).parent, tmp_path / "copy") / "bank.db")


@pytest.fixture
def effects():
    return []


@pytest.fixture
def registry(written, copy, effects):
    with bank.open_bank(copy, effects) as registry:
        yield registry
        assert registry.audit.verify(written[1]["checkpoint"]) == []


def spend(registry, tool, *amounts, caller=ANN, **more):
    return [registry.execute(tool, {"amount": n} | more, principal=caller).status for n in amounts]


def test_waiting_calls_run_once_and_labels_hold(registry, written, effects):
    noted, chat = written[1], registry.conversation("工单", principal=ANN)
    assert bank.records(registry) == noted["records"]
    assert [each.id for each in registry.approvals.pending()] == [noted["waiting"]]
    assert chat.execute("send").id == noted["waiting"]
    registry.approvals.approve(noted["waiting"], by=BOSS)
    assert {chat.resume(noted[name]).status for name in ("waiting", "approved") * 2} == {"ok"}
    assert effects == ["sent", 5]

    sends = [("new", ANN), ("工单", ELSEWHERE), ("pruned", ANN), ("new", BOB)]
    statuses = [registry.conversation(id, principal=caller).execute("send").status for id, caller in sends]
    assert statuses == ["ok", "ok", "pending", "pending"]


def test_a_conversation_that_was_under_way_has_gaps_where_it_made_calls(copy):
    asked = {
        "any": "size(calls('*')) >= 0",
        "other": "size(calls('other')) == 0",
        "said": "size(user_messages) == 0",
    }
    with ToolRegistry(
        copy, policy=Policy(require=[Require(tool=k, that=v) for k, v in asked.items()])
    ) as registry:
        for name in asked:
            registry.register(lambda: None, name=name)
        for id, expected in (("工单", ["denied", "ok", "denied"]), ("new", ["ok"] * 3)):
            assert [
                registry.conversation(id, principal=ANN).execute(name).status for name in asked
            ] == expected


def test_an_earlier_read_allows_one_call_in_its_own_conversation(registry, effects):
    chat = registry.conversation("工单", principal=ANN)
    assert registry.conversation(principal=ANN).execute("ship", A7).reason.code == "call_first"
    assert chat.execute("ship", {"order": "B8"}).status == "denied"
    assert [chat.execute("ship", A7).status for _ in range(2)] == ["ok", "denied"]
    assert effects == ["A7"]


def test_what_was_spent_counts_exactly_and_can_be_given_back(registry, clock):
    assert spend(registry, "wire", 41, 40, 1) == ["rate_limited", "ok", "rate_limited"]
    assert spend(registry, "wire", 100, caller=BOB) == ["ok"]
    registry.settle(registry.audit.query(status="unknown")[0].id, "error")
    assert spend(registry, "wire", 31, 30) == ["rate_limited", "ok"]
    assert registry.conversation("工单", principal=ANN).execute("post").status == "rate_limited"
    clock.move(86_400 + 60)
    assert spend(registry, "wire", 100) == ["ok"]


def test_what_was_spent_for_a_key_counts_for_that_key_in_any_spelling(registry):
    assert spend(registry, "refund", 41, order="A7") == ["rate_limited"]
    assert spend(registry, "refund", 41, 40, order="a7 ", caller=BOB) == ["rate_limited", "ok"]
    assert spend(registry, "refund", 1, order="A7") == ["rate_limited"]
    assert spend(registry, "refund", 100, order="B8") == ["ok"]
    assert spend(registry, "refund", 100, order="A7", caller=ELSEWHERE) == ["ok"]


def test_what_was_spent_for_a_key_counts_though_its_call_was_pruned(registry):
    assert spend(registry, "refund", 31, 30, 1, order="Z9") == ["rate_limited", "ok", "rate_limited"]


LOSES_A_SHIPMENT = """
class Interrupted:
    def append(self, effect):
        raise KeyboardInterrupt

with open_bank(sys.argv[1], Interrupted()) as registry, suppress(KeyboardInterrupt):
    chat = registry.conversation(principal=ANN)
    chat.execute("look", A7)
    chat.execute("ship", A7)
"""


def test_a_call_that_was_left_unknown_keeps_its_thing_undecided(release_0_2, store, effects):
    release_0_2.run(BANK.partition('if __name__ == "__main__"')[0] + LOSES_A_SHIPMENT, store)
    with bank.open_bank(store, effects) as registry:

        def look_and_ship(caller):
            chat = registry.conversation(principal=caller)
            chat.execute("look", A7)
            return chat.execute("ship", A7)

        refusal = look_and_ship(BOB)
        assert (refusal.status, effects) == ("denied", [])
        assert refusal.reason.code == "thing_undecided"
        assert look_and_ship(ELSEWHERE).status == "ok"
        (lost,) = registry.audit.query(status="unknown")
        registry.settle(lost.id, "error")
        assert look_and_ship(BOB).status == "ok"


def kill_upgrades_of(store):
    command = [sys.executable, "-m", "tests.release.killed_upgrades", store]
    kills = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert len(kills) > 1, "too few tries were killed in the middle of the upgrade"


@needs_fork
def test_a_store_of_0_2_survives_kills_during_its_upgrade(written, copy, effects):
    kill_upgrades_of(copy)
    with bank.open_bank(copy, effects) as registry:
        noted, chat = written[1], registry.conversation("工单", principal=ANN)
        assert bank.records(registry) == noted["records"]
        assert [chat.resume(noted["approved"]).status, chat.execute("ship", A7).status] == ["ok", "ok"]
        assert registry.conversation("pruned", principal=ANN).execute("send").id == noted["waiting"]
        assert spend(registry, "wire", 36, 35) == ["rate_limited", "ok"]
        assert spend(registry, "refund", 41, 40, order="A7") == ["rate_limited", "ok"]
        assert registry.audit.verify(noted["checkpoint"]) == []
    assert effects == [5, "A7", 35, 40]


@needs_fork
def test_a_store_of_0_1_survives_kills_during_its_upgrade(release, store, effects):
    noted = json.loads(release.run(WRITE_SHOP, store))
    kill_upgrades_of(store)
    with shop.open_shop(store, effects, workers=0) as registry:
        records = [[r.id, r.tool, r.principal, r.status, r.arguments, r.text] for r in registry.audit.query()]
        assert records == noted["records"]
        registry.approvals.approve(noted["pending"], by=shop.BOSS)
        assert {registry.resume(noted[name]).status for name in ("approved", "pending", "keyed")} == {"ok"}
        assert shop.scripted_agent(registry, {}).resume(noted["run"]).status == "paused"
        assert registry.audit.verify() == []
    assert effects == [("approved", "8642"), ("pending", "8642")]


STILL_RUNNING = """
import os, threading, toolcrib
effects, inside, go = [], threading.Event(), threading.Event()
registry = open_bank(sys.argv[1], effects)
registry.register(lambda: inside.set() or go.wait(), name="slow", labels=["untrusted"], timeout_seconds=None)
registry.register(lambda: None, name="ping")
chat = registry.conversation("工单", principal=ANN)
(slow := threading.Thread(target=chat.execute, args=["slow"])).start()
inside.wait()
input("ready\\n")

go.set()
slow.join()
calls = [("wire", {"amount": 1}), ("look", A7), ("ship", A7), ("fetch", {}), ("ping", {})]
statuses = [chat.execute(*each).status for each in calls]
for change in (
    lambda: registry.resume(sys.argv[2]),
    lambda: registry.approvals.approve(sys.argv[3], by=BOSS),
    lambda: registry.cancel(sys.argv[3]),
    lambda: registry.disable("wire"),
    lambda: registry.audit.prune(timedelta(0)),
    registry.audit.count,  # Writes the buffered records.
):
    with suppress(toolcrib.StoreError):
        change()
print(json.dumps([statuses[:4], effects]), flush=True)
os._exit(0)
"""


def test_a_process_of_0_2_that_still_runs_can_write_no_more(release_0_2, written, copy, tmp_path):
    def contents():
        with editor(copy) as sql:
            return copy_of(sql, *tables_of(copy))

    program, noted = BANK.partition('if __name__ == "__main__"')[0] + STILL_RUNNING, written[1]
    command = [sys.executable, "-c", program, copy, noted["approved"], noted["waiting"]]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path, "text": True}
    with subprocess.Popen(command, env=release_0_2.environment, **options) as old:
        assert old.stdout.readline() == "ready\n"
        ToolRegistry(copy).close()
        before = contents()
        statuses, effects = json.loads(old.communicate("\n")[0])
    assert (statuses, effects) == (["unavailable"] * 4, [])
    assert contents() == before
    with ToolRegistry(copy) as registry:
        assert registry.audit.verify(noted["checkpoint"]) == []
