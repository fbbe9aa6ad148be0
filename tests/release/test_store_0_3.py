"""What release 0.3 stored opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest

from tests.release.company import AUDIT_KEY, records
from tests.release.helpdesk import ANN, BOB, BOSS, open_helpdesk
from toolcrib import ToolRegistry

HERE = Path(__file__).parent
NOTED = json.loads((HERE / "store-0.3.json").read_text(encoding="utf-8"))


@pytest.fixture
def store(tmp_path):
    return shutil.copy(HERE / "store-0.3.db", tmp_path)


@pytest.fixture
def registry(store):
    with open_helpdesk(store) as registry:
        yield registry
        assert registry.audit.verify(NOTED["checkpoint"]) == []


@pytest.fixture
def chat(registry):
    return registry.conversation("工单-81", principal=ANN)


def test_records_read_as_they_were_written(registry):
    assert records(registry) == NOTED["records"]
    assert registry.audit.get(NOTED["erased"]).erased


def test_a_permit_can_be_reported_and_joins_the_calls_before_it(chat):
    assert chat.execute("close").status == "denied"
    assert chat.report(NOTED["permit"], "已发货").status == "ok"
    assert chat.execute("close").status == "ok"


def test_the_users_messages_and_what_was_spent_still_count(chat):
    refunds = [("B2", 1), ("A7", 31), ("A7", 30)]
    statuses = [chat.execute("refund", {"order": order, "amount": each}).status for order, each in refunds]
    assert statuses == ["denied", "rate_limited", "ok"]


def test_trusted_values_and_a_remembered_approval_still_count(chat):
    known = ["bob@example.com", "li.na@example.com", "mark@example.net"]
    assert [chat.execute("send", {"to": each}).status for each in known] == ["ok"] * 3
    assert chat.execute("send", {"to": "eve@example.org"}).status == "pending"


def test_a_waiting_call_says_why_and_runs_once_approved(registry, chat):
    assert "x@y.cn" in str(registry.approvals.get(NOTED["waiting"]).why[0])
    registry.approvals.approve(NOTED["waiting"], by=BOSS)
    assert chat.resume(NOTED["waiting"]).status == "ok"


def test_a_suspension_holds_and_a_cursor_reads_on(registry):
    assert {"erased", "suspended"} <= {change.kind for change in registry.audit.changes(NOTED["cursor"])}
    assert registry.execute("fetch", principal=BOB).reason.code == "suspended"


def test_a_tool_that_had_a_handler_cannot_be_authorized(store):
    with ToolRegistry(store, audit_key=AUDIT_KEY) as bare:
        bare.register({"name": "contact", "parameters": {"type": "object"}})
        assert bare.authorize("contact").reason.code == "has_handler"
