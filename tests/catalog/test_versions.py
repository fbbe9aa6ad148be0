import threading

import pytest

from tests.pipeline.insides import fail_once_to_read_versions
from tests.support import eventually
from toolcrib import DefinitionError, Principal, ToolcribError, ToolRegistry


def add(registry, description, version=None):
    return registry.register(lambda: description, name="greet", description=description, version=version)


def test_a_changed_definition_gets_the_next_number_and_an_unchanged_one_keeps_its_own(store):
    seen = []
    for description in ("Hello.", "Hello.", "你好。", "Hello."):
        with ToolRegistry(store) as registry:
            seen.append(add(registry, description))
            history = [(tool.version, tool.description) for tool in registry.versions("greet")]
    assert [tool.version for tool in seen] == ["1", "1", "2", "1"]
    assert seen[0].created_at == seen[3].created_at < seen[2].created_at
    assert history == [("1", "Hello."), ("2", "你好。")]


def test_a_label_cannot_be_reused_and_a_second_registration_needs_one(store):
    with ToolRegistry(store) as registry:
        add(registry, "Hello.", "1.0")
        for version in (None, "1.0"):
            with pytest.raises(DefinitionError, match="'greet' is already registered"):
                add(registry, "Hello.", version)
    with ToolRegistry(store) as registry, pytest.raises(DefinitionError, match="already stands for"):
        add(registry, "Hi.", "1.0")


def test_rollback_reaches_every_process_survives_restarts_and_is_recorded(store):
    def start():
        registry = ToolRegistry(store)
        add(registry, "old", "1")
        add(registry, "new", "2")
        return registry

    with start() as one, start() as two:
        assert two.execute("greet").value == "new"
        one.rollback("greet", "1", by=Principal("ops"))
        assert one.execute("greet").value == "old"
        eventually(lambda: two.execute("greet").value == "old")
    with start() as three:
        assert three.get("greet").version == "1"
        assert [(e.kind, e.actor) for e in three.audit.events(tool="greet")] == [("rollback", "ops")]
        three.unpin("greet")
        assert three.execute("greet").value == "new"


def test_a_version_without_a_handler_is_refused_clearly(store):
    with ToolRegistry(store) as old, ToolRegistry(store) as new:
        add(old, "old")
        add(new, "new")
        with pytest.raises(ToolcribError, match="no handler"):
            new.rollback("greet", "1")
        with pytest.raises(ToolcribError, match="It has: 1, 2"):
            new.rollback("greet", "7")
        old.rollback("greet", "1")
        eventually(lambda: new.execute("greet").status == "unavailable")
        new.bind_handler("greet", lambda: "old again", version="1")
        assert new.execute("greet").value == "old again"


def test_calls_in_flight_and_exported_sets_keep_their_version(registry):
    entered, release, results = threading.Event(), threading.Event(), []
    add(registry, "old", "1")
    registry.register(lambda: entered.set() or (release.wait() and "new"), name="greet", version="2")
    exported = registry.tools()
    call = threading.Thread(target=lambda: results.append(registry.execute("greet")))
    call.start()
    entered.wait()
    registry.rollback("greet", "1")
    release.set()
    call.join()
    assert [results[0].value, exported.execute("greet").value] == ["new", "new"]
    assert registry.audit.get(results[0].id).version == "2"
    assert registry.execute("greet").value == "old"


def test_disabling_reaches_other_processes_and_older_tool_sets(store):
    with ToolRegistry(store) as one, ToolRegistry(store) as two:
        add(one, "Hello.")
        tool, exported = add(two, "Hello."), two.tools()
        one.disable("greet")
        eventually(lambda: not tool.enabled)
        assert (len(two.tools()), exported.execute("greet").status) == (0, "unavailable")
        two.enable("greet")
        assert exported.execute("greet").status == "ok"
        two.unregister("greet")
        assert [exported.execute("greet").status, two.execute("greet").status] == ["unavailable", "not_found"]


def test_a_pin_arrives_even_if_the_store_fails_while_it_is_applied(tmp_path, monkeypatch):
    with ToolRegistry(tmp_path / "a.db") as old, ToolRegistry(tmp_path / "a.db") as new:
        add(old, "Hello.")
        add(new, "Hi.")
        fail_once_to_read_versions(monkeypatch)
        old.rollback("greet", "1")
        eventually(lambda: new.get("greet").version == "1")
