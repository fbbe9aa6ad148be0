"""The programs in `examples/`. Their types are checked by mypy."""

import json
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from examples import fastapi_backend
from tests.server.serving import hosted, http_client
from tests.support import ROOT, eventually
from toolcrib import Principal, ToolRegistry
from toolcrib.testing import ScriptedModel

TOTALS = {"acme": 100, "globex": 200}


def test_the_langchain_agent_leaks_only_without_its_guards(capsys):
    runpy.run_path(str(ROOT / "examples/langchain_guards.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "Before, mail went to: ['eve@example.com']",
        "Held: send_mail eve@example.com",
        "After, mail went to: []",
        "On record: fetch_page ok",
        "On record: send_mail denied",
    ]


def test_the_backend_serves_50_conversations_of_two_tenants_across_a_restart(tmp_path, monkeypatch):
    sessions, used_late = [], []

    class Watched(fastapi_backend.Session):
        is_closed = False

        def __init__(self, *arguments):
            super().__init__(*arguments)
            sessions.append(self)

        def execute(self, sql, *values):
            if self.is_closed:
                used_late.append(sql)
            return super().execute(sql, *values)

        def close(self):
            self.is_closed = True
            super().close()

    monkeypatch.setattr(fastapi_backend, "Session", Watched)
    # Both tenants use the same ids for customers, orders and conversations. Only the amounts differ.
    customers = [(tenant, n) for tenant in TOTALS for n in range(25)]
    users = {f"{tenant}-{n}": Principal(f"c{n}", tenant=tenant) for tenant, n in customers}
    users |= {tenant: Principal("lee", ["approver"], tenant=tenant) for tenant in TOTALS}
    models = {}
    for tenant, n in customers:
        order, total = {"order_id": f"A{n}"}, TOTALS[tenant] + n
        turns = [
            ("query_order", order),
            ("refund", order | {"amount": total}),
            "九点开门",
            f"{tenant} 已处理",
        ]
        models[users[f"{tenant}-{n}"]] = ScriptedModel(turns)
        with closing(Watched(tmp_path, tenant)) as session:
            session.create_tables()
            session.execute("INSERT INTO orders VALUES (?, ?, ?, 0)", f"A{n}", f"c{n}", total)

    @contextmanager
    def backend():
        with hosted(fastapi_backend.create_app(tmp_path, users, models.get)) as url, http_client(url) as http:
            yield lambda token, path, **body: http.request(
                "POST" if body else "GET",
                path,
                json=body or None,
                headers={"Authorization": f"Bearer {token}"},
            )

    def at_once(work):
        with ThreadPoolExecutor(len(customers)) as pool:
            list(pool.map(lambda customer: work(*customer), customers))

    def say(tenant, n, text):
        lines = ask(f"{tenant}-{n}", "/conversations/工单/messages", text=text).text.splitlines()
        return list(map(json.loads, lines))

    def ask_for_a_refund(tenant, n):
        events = say(tenant, n, "请退款")
        assert json.loads(events[1]["text"])["total"] == TOTALS[tenant] + n and events[-1]["run"] == "paused"

    def chat_and_be_answered(tenant, n):
        assert say(tenant, n, "几点开门")[0]["text"] == "九点开门"
        assert len(ask(f"{tenant}-{n}", "/runs").json()) == 1
        approval, [other] = waiting[tenant][f"c{n}"], TOTALS.keys() - {tenant}
        path = f"/approvals/{approval['id']}"
        assert approval["arguments"]["amount"] == TOTALS[tenant] + n
        assert [ask(who, path, approved=True).status_code for who in (other, f"{tenant}-{n}")] == [404, 403]
        for _ in range(2):
            assert ask(tenant, path, approved=n > 0).json() == {"run": "done", "output": f"{tenant} 已处理"}
        assert ask(f"{tenant}-{n}", "/runs").json() == []

    with backend() as ask:
        at_once(ask_for_a_refund)
    with backend() as ask:
        waiting = {t: {each["customer"]: each for each in ask(t, "/approvals").json()} for t in TOTALS}
        at_once(chat_and_be_answered)

    assert not used_late and all(session.is_closed for session in sessions)
    with ToolRegistry(tmp_path / "toolcrib.db") as registry:
        for tenant, base in TOTALS.items():
            assert sorted(r.status for r in registry.audit.query(tenant=tenant)) == ["denied"] + ["ok"] * 49
            with closing(Watched(tmp_path, tenant)) as session:
                refunded = dict(session.execute("SELECT id, refunded FROM orders"))
                chats = [str(json.loads(text)) for (text,) in session.execute("SELECT messages FROM chats")]
            assert refunded == {f"A{n}": base + n if n else 0 for n in range(25)}
            assert len(chats) == 25 and all(
                "九点开门" in each and f"{tenant} 已处理" in each for each in chats
            )


def test_the_backend_keeps_the_session_for_a_handler_whose_client_has_left(tmp_path, monkeypatch):
    left, closed = threading.Event(), threading.Event()

    class Slow(fastapi_backend.Session):
        def execute(self, sql, *values):
            if "FROM orders" in sql:
                left.wait(10)
                closed.wait(0.3)  # Time enough for the request to end, were nothing holding it.
            return super().execute(sql, *values)

        def close(self):
            super().close()
            closed.set()

    with closing(fastapi_backend.Session(tmp_path, "acme")) as own:
        own.create_tables()
        own.execute("INSERT INTO orders VALUES ('A1', 'ann', 80, 0)")
        monkeypatch.setattr(fastapi_backend, "Session", Slow)
        model = ScriptedModel([("query_order", {"order_id": "A1"}), "done"])
        app = fastapi_backend.create_app(tmp_path, {"t": Principal("ann", tenant="acme")}, lambda _: model)
        with hosted(app) as url, http_client(url, "t") as http:
            with http.stream("POST", "/conversations/c/messages", json={"text": "go"}) as response:
                assert json.loads(next(response.iter_lines()))["type"] == "call"
            left.set()
            eventually(closed.is_set)
        [(messages,)] = own.execute("SELECT messages FROM chats")
    assert json.loads(json.loads(messages)[-2]["content"]) == {"total": 80, "refunded": 0}
