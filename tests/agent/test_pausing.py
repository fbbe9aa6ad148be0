import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import SecretStr

from tests.model_servers import Fail, Say
from tests.support import eventually
from toolcrib import Agent, AgentError, Media, Principal, ToolcribError, ToolRegistry

ANN, BOSS = Principal("ann", ["customer"]), Principal("boss", ["approver"])
SECRET = "hunter2-密码-9f8e7d"


def pay(amount):
    return "pay", {"amount": amount}


def equip(registry, effects):
    @registry.tool(risk="high", roles="customer")
    def pay(amount: int):
        effects.append(amount)
        return f"paid {amount}"

    @registry.tool(roles="customer")
    def look():
        effects.append("looked")
        return ["seen", Media(b"\x89PNG", "image/png")]

    return registry


@pytest.fixture
def effects():
    return []


@pytest.fixture
def registry(store, effects):
    with ToolRegistry(store) as registry:
        yield equip(registry, effects)


def approved(agent, registry, principal=ANN):
    run = agent.run("Pay.", principal=principal)
    for call in run.pending:
        registry.approvals.approve(call.id, by=BOSS)
    return run


def test_all_approvals_show_at_once_and_each_answer_reaches_its_own_call(registry, serve, effects):
    server = serve("openai-responses")
    server.script += [Say(calls=[pay(1), ("look", {}), pay(2), pay(2)]), Say("Done.")]
    agent = Agent(server.model, registry)
    run = agent.run("Pay.", principal=ANN)
    first, second = run.pending
    assert (run.status, agent.resume(run.id).pending, effects) == ("paused", [first, second], ["looked"])

    registry.approvals.approve(second.id, by=BOSS)
    assert agent.resume(run.id).pending == [first]
    assert (effects, len(server.requests)) == (["looked", 2], 1)

    registry.approvals.reject(first.id, by=BOSS, reason="金额不对")
    assert agent.resume(run.id).status == "done"
    rejected, looked, *paid = server.results()
    assert "金额不对" in rejected and looked[1]["type"] == "input_image" and paid == ["paid 2"] * 2
    assert effects == ["looked", 2]


def test_a_paused_history_is_valid_too(server, effects):
    server.script += [Say(calls=[pay(1)]), Say("It waits.")]
    with equip(ToolRegistry(), effects) as registry:
        agent = Agent(server.model, registry)
        paused = agent.run("Pay.", principal=ANN)
        assert agent.run("Well?", history=paused.messages, principal=ANN).output == "It waits."
    assert paused.pending[0].id in server.results()[0] and effects == []


def test_racing_resumes_repeat_neither_a_call_nor_a_model_turn(registry, store, chat, effects):
    def resume(_):
        with equip(ToolRegistry(store), effects) as other:
            together.wait()
            return Agent(chat.model, other).resume(run.id)

    chat.script += [Say(calls=[pay(1)]), Say(calls=[("look", {})]), Say("Done.")]
    run, together = approved(Agent(chat.model, registry), registry), threading.Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(resume, range(4)))
    assert all(each == runs[0] and each.output == "Done." for each in runs)
    assert (effects, len(chat.requests)) == ([1, "looked"], 3)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_failed_model_call_leaves_the_run_resumable(registry, chat, effects):
    chat.script += [Say(calls=[pay(1)]), Fail(), Say(calls=[("look", {})]), Fail(), Say("Done.")]
    agent = Agent(chat.model, registry)
    run = approved(agent, registry)
    for _ in range(2):
        with pytest.raises(AgentError, match="overloaded"):
            agent.resume(run.id)
    assert (agent.resume(run.id).output, effects) == ("Done.", [1, "looked"])


def test_a_run_stays_paused_while_the_store_cannot_start_its_approved_call(tmp_path, chat, effects):
    chat.script += [Say(calls=[pay(1)]), Say("Done.")]
    path = tmp_path / "a.db"
    with equip(ToolRegistry(path), effects) as registry, closing(sqlite3.connect(path)) as store:
        agent = Agent(chat.model, registry)
        run = approved(agent, registry)
        store.execute("ALTER TABLE toolcrib_events RENAME TO away")
        during = agent.resume(run.id)
        store.execute("ALTER TABLE away RENAME TO toolcrib_events")
        assert (during.status, during.pending, effects) == ("paused", run.pending, [])
        assert (agent.resume(run.id).status, chat.results(), effects) == ("done", ["paid 1"], [1])


def test_only_its_caller_resumes_a_run_and_with_the_roles_of_today(registry, chat, effects):
    chat.script += [Say(calls=[pay(1)]), Say("Sorry.")]
    agent = Agent(chat.model, registry)
    run = approved(agent, registry)
    for id, principal in (run.id, Principal("bob", ["customer"])), ("run_0", None):
        with pytest.raises(ToolcribError, match="There is no run"):
            agent.resume(id, principal=principal)
    with pytest.raises(ToolcribError, match="speaks 'openai'"):
        Agent("anthropic:m", registry, client=object()).resume(run.id)
    assert (agent.resume(run.id, principal=Principal("ann")).output, effects) == ("Sorry.", [])


def test_a_process_killed_in_a_call_leaves_a_run_that_repeats_nothing(tmp_path, chat, effects, clock):
    code = """
import os, sys, toolcrib, toolcrib.testing
registry = toolcrib.ToolRegistry(sys.argv[1])
@registry.tool(risk="high", roles="customer")
def pay(amount: int): return "paid in the child"
@registry.tool(roles="customer")
def look(): os._exit(9)
toolcrib.Agent(toolcrib.testing.ScriptedModel([("look", {})]), registry).resume(sys.argv[2])
"""
    chat.script += [Say(calls=[pay(1)]), Say("I cannot tell.")]
    with equip(ToolRegistry(tmp_path / "t.db"), effects) as registry:
        agent = Agent(chat.model, registry)
        run = approved(agent, registry)
        assert subprocess.run([sys.executable, "-c", code, tmp_path / "t.db", run.id]).returncode == 9
        clock.move(600)  # Past the dead process's lease.
        assert agent.resume(run.id).output == "I cannot tell."
    assert chat.results()[0] == "paid in the child" and "may or may not" in chat.results()[1]
    assert effects == []


def test_a_slow_resume_keeps_its_lease(tmp_path, chat, effects, monkeypatch):
    def slow(_):
        time.sleep(2.5)
        return Say("Done.")

    monkeypatch.setattr("toolcrib.store.runs.LEASE_SECONDS", 2)
    chat.script += [Say(calls=[pay(1)]), slow]
    with equip(ToolRegistry(tmp_path / "t.db"), effects) as registry, ThreadPoolExecutor(2) as pool:
        agent = Agent(chat.model, registry)
        run = approved(agent, registry)
        assert [each.output for each in pool.map(agent.resume, [run.id] * 2)] == ["Done."] * 2


@pytest.fixture
def vault(tmp_path):
    with ToolRegistry(tmp_path / "t.db") as registry:

        @registry.tool(risk="high")
        def log_in(password: SecretStr):
            return password.get_secret_value() == SECRET

        yield registry


def on_disk(folder):
    return b"hunter2" in b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("others", [0, 20])
def test_a_secret_is_stored_only_until_the_run_ends(vault, tmp_path, server, others):
    vault.register_all([{"name": f"other_{number}"} for number in range(others)])
    call = ("log_in", {"password": SECRET})
    server.script += [Say(calls=[("call_tool", {"name": call[0], "arguments": call[1]}) if others else call])]
    server.script += [Say(f"You are in with {SECRET}.")]
    agent = Agent(server.model, vault)
    called, _, end = agent.stream(f"My password is {SECRET}")
    assert "[redacted]" in called.arguments and on_disk(tmp_path)

    vault.approvals.approve(end.run.pending[0].id, by=BOSS)
    assert agent.resume(end.run.id).messages and server.results() == ["true"]
    assert not on_disk(tmp_path)
    assert agent.resume(end.run.id).output == "You are in with [redacted]."


def test_a_secret_is_erased_though_its_aliased_tool_is_no_longer_offered(vault, tmp_path, chat):
    vault.register(lambda pin: "in", name="登录", group="doors", risk="high", redact="pin")
    vault.register(lambda: 1, name="other", group="others")
    vault.add_scene("desk", groups=["doors"])
    chat.script += [lambda request: Say(calls=[(request["tools"][0]["function"]["name"], {"pin": SECRET})])]
    chat.script += [Say("Sorry.")]
    agent = Agent(chat.model, vault, scene="desk")
    run = agent.run("Log in.")
    vault.add_scene("desk", groups=["others"])
    vault.approvals.reject(run.pending[0].id, by=BOSS)
    assert agent.resume(run.id).status == "done" and not on_disk(tmp_path)


def test_a_run_that_nobody_resumes_is_forgotten(vault, tmp_path, chat, clock):
    chat.script += [Say(calls=[("log_in", {"password": SECRET})])]
    agent = Agent(chat.model, vault, keep_seconds=600)
    run = agent.run("Log in.")
    vault.cancel(run.pending[0].id)
    clock.move(600)
    eventually(lambda: not on_disk(tmp_path))
    with pytest.raises(ToolcribError, match="expired"):
        agent.resume(run.id)
