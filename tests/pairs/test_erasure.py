"""Erasure, beside nested agents, learning, quotas, waiting calls and PostgreSQL's statistics."""

import threading

import psycopg
import pytest

from toolcrib import Agent, Policy, Principal, Quota, Selection, ToolcribError, ToolRegistry
from toolcrib.testing import ScriptedModel

ANN, BOB = Principal("ann"), Principal("bob")


def is_stored(folder, text):
    return any(text.encode() in each.read_bytes() for each in folder.iterdir())


@pytest.mark.parametrize("is_meanwhile", [False, True])
def test_a_run_that_a_handler_started_as_another_caller_is_erased(tmp_path, is_meanwhile):
    with ToolRegistry(tmp_path / "s.db") as registry:
        registry.register(lambda: "Paid.", name="pay", risk="high")
        registry.register(lambda: registry.audit.erase(ANN) if is_meanwhile else 0, name="look")

        @registry.tool
        def delegate(task: str) -> str:
            agent = Agent(ScriptedModel([("look", {}), ("pay", {}), "Done."]), registry)
            try:
                return agent.run(task, principal=Principal("service")).status
            except ToolcribError:
                return "erased"

        result = registry.conversation(principal=ANN).execute("delegate", {"task": "5 Zebrastreet"})
        if not is_meanwhile:
            assert result.text == "paused"
            registry.audit.erase(ANN)
    assert not is_stored(tmp_path, "Zebrastreet")


def test_nothing_is_learnt_from_a_task_whose_caller_was_erased_while_it_ran(tmp_path):
    started, erased = threading.Event(), threading.Event()
    with ToolRegistry(tmp_path / "s.db", selection=Selection(learn=True)) as registry:

        @registry.tool
        def export() -> str:
            """Export records."""
            started.set()
            return str(erased.wait(60))

        tools = registry.select("export records quetzal", principal=ANN)
        (thread := threading.Thread(target=tools.execute, args=("export", {}))).start()
        assert started.wait(60)
        registry.audit.erase(ANN)
        erased.set()
        thread.join()
        registry.select("export records zanzibar", principal=BOB).execute("export", {})
    assert is_stored(tmp_path, "zanzibar") and not is_stored(tmp_path, "quetzal")


def test_an_erased_call_counts_against_a_sum_that_is_added_later(tmp_path):
    def opened(*more):
        count = Quota(tool="pay", at_most=10, window="1 day")
        registry = ToolRegistry(tmp_path / "s.db", policy=Policy(quotas=[count, *more]))
        registry.register(lambda amount: "Paid.", name="pay")
        return registry

    with opened() as registry:
        assert registry.execute("pay", {"amount": 90}, principal=ANN).status == "ok"
        registry.audit.erase(ANN)
    with opened(Quota(tool="pay", sum="amount", per="everyone", at_most=100, window="1 day")) as registry:
        assert registry.execute("pay", {"amount": 90}, principal=BOB).status == "rate_limited"


def test_the_text_of_a_call_that_erasure_cancelled_says_so():
    with ToolRegistry() as registry:
        registry.register(lambda: "Paid.", name="pay", risk="high")
        id = registry.execute("pay", principal=ANN).id
        registry.audit.erase(ANN)
        assert "cancelled" in registry.resume(id).text


def test_postgres_keeps_no_samples_of_what_was_erased(postgres_url):
    with ToolRegistry(postgres_url) as registry, psycopg.connect(postgres_url, autocommit=True) as database:
        registry.register(lambda to: f"Sent to {to}.", name="send")
        registry.register(lambda to: "Paid.", name="pay", risk="high")
        for tool in ["send", "pay"] * 3:
            registry.execute(tool, {"to": "5 Zebrastreet"}, principal=ANN)
        registry.audit.count()
        database.execute("ANALYZE")
        registry.audit.erase(ANN)
        sql = "SELECT tablename, attname FROM pg_stats s WHERE s::text LIKE '%Zebrastreet%'"
        assert database.execute(sql).fetchall() == []
