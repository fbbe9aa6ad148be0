"""The shop's conversation through each real SDK, against servers that refuse what the real APIs refuse."""

import sqlite3
from contextlib import closing

from tests.demos import shop
from tests.model_servers import Say
from toolcrib import Agent, Principal, ToolRegistry

BOSS = Principal("boss", roles=["approver"])
ORDER = {"order_id": "ORD1234567890"}


def test_the_shop_conversation_survives_parallel_calls_a_pause_and_a_restart(server, drive, tmp_path):
    server.script += [
        Say("我查一下。", [("query_order", ORDER), ("query_logistics", {"order_id": "ORD1234567891"})]),
        Say("耳机已签收，键盘在路上。"),
        Say(
            calls=[
                ("query_refund_policy", {}),
                ("apply_refund", ORDER | {"amount": 299, "reason": "左耳没有声音"}),
            ]
        ),
        Say("已为您退款。"),
        Say("不客气。"),
    ]
    with ToolRegistry(tmp_path / "toolcrib.db", policy=shop.POLICY) as registry:
        ann = shop.set_up(registry, tmp_path, "zh")
        agent = Agent(server.model, registry, scene="support", system="你是网店客服。")
        first = drive(agent, "run", "我的订单到哪了？", principal=ann)
        assert (first.status, first.output) == ("done", "耳机已签收，键盘在路上。")
        assert (first.usage.input_tokens, first.usage.output_tokens, first.usage.requests) == (200, 20, 2)
        assert "ORD1234567890" in server.results()[0] and "ORD1234567891" in server.results()[1]
        paused = drive(agent, "run", "我要退款", history=first.messages, principal=ann)
        assert paused.status == "paused"

    with ToolRegistry(tmp_path / "toolcrib.db", policy=shop.POLICY) as registry:
        shop.set_up(registry, tmp_path, "zh")
        [waiting] = paused.pending
        registry.approvals.approve(waiting.id, by=BOSS)
        agent = Agent(server.model, registry, scene="support", system="你是网店客服。")
        done = drive(agent, "resume", paused.id, principal=ann)
        assert (done.id, done.status, done.output, done.pending) == (paused.id, "done", "已为您退款。", [])
        assert "refunded" in server.results()[-1]
        assert drive(agent, "resume", paused.id) == done
        assert drive(agent, "run", "谢谢", history=done.messages, principal=ann).output == "不客气。"
        assert len(registry.audit.query(tool="query_refund_policy")) == 1

    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert db.execute("SELECT order_id, reason FROM refund_payments").fetchall() == [
            ("ORD1234567890", "左耳没有声音")
        ]
    assert all(request["tools"] == server.requests[0]["tools"] for request in server.requests)
    if server.format != "gemini":  # It streams from another path.
        assert {bool(request.get("stream")) for request in server.requests} == {drive.streams}
