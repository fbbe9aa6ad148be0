"""Suspension, beside approvals, `remember` and changes of account."""

import pytest

from tests.in_process import run_in
from toolcrib import ApprovalError, Policy, Principal, Rule, ToolRegistry

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])


def test_what_a_suspended_approver_has_approved_is_asked_again(store):
    with ToolRegistry(store, policy=Policy(rules=[Rule(tool="send", remember=[])])) as registry:
        registry.register(lambda to: "Sent.", name="send")
        registry.register(lambda to: "Wired.", name="wire", risk="high")
        chat = registry.conversation(principal=ANN)
        sent, wired = (chat.execute(tool, {"to": "a"}).id for tool in ("send", "wire"))
        for id in (sent, wired):
            registry.approvals.approve(id, by=BOSS)
        assert chat.resume(sent).status == chat.execute("send", {"to": "b"}).status == "ok"
        registry.suspend(principal=BOSS)
        assert chat.resume(wired).status == chat.execute("send", {"to": "c"}).status == "pending"


def test_joining_single_sign_on_does_not_shed_a_suspension(store, tmp_path):
    (tmp_path / "toolcrib.toml").write_text(f"store = '{store}'\n")
    for words in (
        "accounts create root --role admin",
        "accounts create ann --role approver",
        "suspend --principal user:ann",
        "accounts change ann --subject 42",
    ):
        done = run_in(tmp_path, *words.split())
        assert done.returncode == 0, done.stderr
    with ToolRegistry(store) as registry:
        registry.register(lambda: "Wired.", name="wire", risk="high")
        id = registry.execute("wire", principal=ANN).id
        with pytest.raises(ApprovalError, match="suspended"):
            registry.approvals.approve(id, by=Principal("jwt:42", ["approver"]))
