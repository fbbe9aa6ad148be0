import subprocess
import sys

import pytest

from tests.store.chaos import BOSS, crowd, kill_at_random, kill_line_by_line, race, reckon, reckon_spending
from tests.store.internals import LEASE_SECONDS
from tests.support import eventually
from toolcrib import ToolcribError, ToolRegistry

DIES_AT_WORK = """
import os, sys, toolcrib
registry = toolcrib.ToolRegistry(sys.argv[1], approver=lambda _: True)
name = sys.argv[2]
registry.register(lambda: os.kill(os.getpid(), 9), name=name, risk="high", idempotent=name == "sync")
registry.execute(name)
"""


def test_eight_processes_resuming_200_approved_calls_cause_200_effects(store, tmp_path):
    assert sorted(race(store, tmp_path, processes=8, calls=200), key=int) == [str(n) for n in range(200)]


def kill_workers(store, folder):
    for name in ("wire", "sync"):
        assert subprocess.run([sys.executable, "-c", DIES_AT_WORK, store, name], check=False).returncode == -9
    assert kill_line_by_line(store, folder, step=53) > 10
    kill_at_random(store, folder, kills=10, seed=1)


def check_the_aftermath(store, folder):
    counts = reckon(store, folder)
    assert counts["effects"] > 0
    for fault in ("repeated", "unrecorded", "ok_without_effect", "lost_requests", "lost_approvals"):
        assert counts[fault] == 0, counts
    assert counts["problems_in_the_log"] == 0

    effects = []
    with ToolRegistry(store) as registry:
        registry.register(lambda: effects.append("wire"), name="wire", risk="high")
        registry.register(lambda: effects.append("sync"), name="sync", risk="high", idempotent=True)
        (lost,) = eventually(lambda: registry.audit.query(tool="wire", status="unknown"))
        assert registry.resume(lost.id).status == "unknown"
        assert registry.wait(registry.audit.query(tool="sync")[0].id, 30).status == "ok"
        assert effects == ["sync"]

        assert registry.settle(lost.id, "error", by=BOSS, note="The bank has nothing.").status == "error"
        assert registry.audit.events(call_id=lost.id)[-1].actor == "boss"
        with pytest.raises(ToolcribError, match="Only an unknown call"):
            registry.settle(lost.id, "ok")


def test_killed_calls_become_unknown_and_only_idempotent_ones_run_again(store, tmp_path, clock):
    kill_workers(store, tmp_path)
    clock.move(LEASE_SECONDS)
    check_the_aftermath(store, tmp_path)


def test_callers_killed_while_they_share_commits_keep_to_their_quota(store, tmp_path, clock):
    kill_at_random(store, tmp_path, kills=3, seed=1, work=crowd)
    clock.move(LEASE_SECONDS)
    counts = reckon_spending(store, tmp_path)
    assert counts["effects"] and counts["shared_batches"] and not any(counts["faults"].values()), counts
