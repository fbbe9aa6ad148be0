import re
from functools import partial

import pytest

from tests.in_process import run_in
from tests.model_servers import Fail, Say
from toolcrib import ToolRegistry

TOOLS = """
import toolcrib

@toolcrib.tool(risk="high")
def refund(order: str):
    return f"已退款 {order}"
"""
REFUND = Say("好的\x1b[2J", [("refund", {"order": "A1"})])


@pytest.fixture
def toolcrib(tmp_path):
    """Runs the command on typed lines, and gives its exit status, output and error output."""
    (tmp_path / "chat_tools.py").write_text(TOOLS, encoding="utf-8")
    (tmp_path / "toolcrib.toml").write_text('store = "t.db"\n[sources.shop]\nmodule = "chat_tools"\n')
    return partial(run_in, tmp_path)


@pytest.mark.parametrize(("answer", "shown"), [("y", "ok: 已退款 A1"), ("n", "denied: A person rejected")])
def test_chat_shows_events_and_asks_at_the_terminal(toolcrib, chat, answer, shown):
    chat.script += [REFUND, Say("办好了"), Fail(), Say("再见")]
    typed = f"退款\n{answer}\n谢谢\n再见\n"
    status, out, err = toolcrib("chat", "--model", chat.model, input=typed, terminal=True)
    assert status == 0 and "办好了\n" in out and "再见\n" in out and "\x1b" not in out
    assert '-> refund {"order": "A1"}' in err and "Approve?" in err and f"<- refund {shown}" in err
    assert "overloaded" in err
    said = [message["content"] for message in chat.requests[-1]["messages"] if message["role"] == "user"]
    assert said == ["退款", "谢谢", "再见"]


def test_piped_input_never_approves_and_the_run_resumes_later(toolcrib, chat):
    chat.script += [REFUND, Say("办好了")]
    status, _, err = toolcrib("chat", "--model", chat.model, input="退款\n")
    assert status == 0 and "pending" in err and "Approve?" not in err
    call = toolcrib("approvals", "list")[1].splitlines()[1].split()[0]
    toolcrib("approvals", "approve", call)
    run = re.search(r"run_\w+", err)[0]
    assert toolcrib("chat", "--model", chat.model, "--resume", run)[:2] == (0, "办好了\n")
    assert chat.results() == ["已退款 A1"]


def test_without_a_key_chat_says_so_and_fails(toolcrib, chat, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    status, _, err = toolcrib("chat", "--model", chat.model, input="你好\n")
    assert status == 2 and err.startswith("Error: There is no API key") and err.count("\n") == 1


def test_a_named_conversation_and_the_turns_after_a_pause_are_kept(toolcrib, chat, tmp_path):
    chat.script += [REFUND, Say("九点")]
    words = ("chat", "--model", chat.model, "--conversation", "工单")
    _, _, err = toolcrib(*words, input="退款\n几点开门\n")
    with ToolRegistry(tmp_path / "t.db") as registry:
        [approval] = registry.approvals.pending()
    assert approval.conversation == "工单" and err.count(f"Run {approval.run_id} waits") == 2
