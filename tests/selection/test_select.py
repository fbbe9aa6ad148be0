import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.selection.support import count_checked_and_ranked, recall
from tests.support import data_path, read_jsonl
from toolcrib import Principal, Selection, ToolcribError, ToolRegistry


def names(tools):
    return [tool.name for tool in tools]


def add(registry, name, description="", **options):
    return registry.register({"name": name, "description": description}, lambda: None, **options)


@pytest.mark.parametrize(
    ("task", "best"),
    [
        ("I'd like a refund, please", "refund_order"),
        ("make a new folder", "create_directory"),
        ("erase notes.txt", "delete_file"),
        ("明天北京天气怎么样", "tianqi"),
        ("我要退款", "refund_order"),
        ("what is the weather?", "tianqi"),
    ],
)
def test_the_best_tool_comes_first_in_either_language(stocked, task, best):
    assert stocked().select(task)[0].name == best


def test_a_short_step_is_not_crowded_out_by_a_wordy_one(stocked):
    registry = stocked()
    for number in range(6):
        add(registry, f"report_{number}", "Build the quarterly revenue" + " forecast" * (number == 0))
    selected = registry.select("Build the quarterly revenue forecast report, then cancel it", limit=3)
    assert {"report_0", "cancel_order"} <= set(names(selected))


def test_parameters_are_searched_but_unused_definitions_are_not(registry):
    colour = {"type": "object", "properties": {"shade": {"enum": ["crimson"]}, "next": {"$ref": "#/$defs/C"}}}
    for name, properties in [("idle", {}), ("paint", {"colour": {"$ref": "#/$defs/C"}}), ("other", {})]:
        schema = {"type": "object", "properties": properties, "$defs": {"C": colour}}
        registry.register({"name": name, "description": "", "parameters": schema})
    assert registry.select("crimson")[0].name == "paint"


@pytest.mark.parametrize("task", ["", "  ", "zzz", "?!,。", "\ud800\0", "and then " * 50_000], ids=range(6))
def test_a_task_that_matches_nothing_gets_the_first_tools_registered(stocked, task):
    registry = stocked()
    assert names(registry.select(task, limit=5)) == names(registry.tools())[:5]


def test_a_request_after_a_long_pasted_text_is_read(stocked):
    assert stocked().select("lorem ipsum, " * 100_000 + "refund")[0].name == "refund_order"


def test_an_empty_registry_or_scene_selects_nothing(registry):
    assert names(registry.select("anything")) == []
    add(registry, "one")
    registry.add_scene("empty", groups=[])
    assert names(registry.select("one", scene="empty")) == []


def test_every_change_shows_in_the_next_query(stocked):
    registry = stocked()
    assert registry.select("translate")[0].name == "get_order"
    add(registry, "helper", "Translate text.", version="1")
    assert registry.select("translate")[0].name == "helper"
    add(registry, "helper", "Juggle.", version="2")
    assert registry.select("translate")[0].name == "get_order"
    registry.rollback("helper", "1")
    assert registry.select("translate")[0].version == "1"
    registry.disable("helper")
    assert "helper" not in names(registry.select("translate"))
    registry.enable("helper")
    assert registry.select("translate")[0].name == "helper"
    registry.unregister("helper")
    assert set(names(registry.select("translate"))) == set(names(registry.tools()))


def test_only_tools_of_the_scene_and_the_callers_roles_are_selected(stocked):
    registry = stocked()
    add(registry, "force_refund", "Refund anything.", group="orders", roles=["admin"], resident=True)
    assert set(names(registry.select("refund", scene="files"))) == set(names(registry.tools(scene="files")))
    assert "force_refund" not in names(registry.select("refund", principal=Principal("ann", ["support"])))
    assert "force_refund" in names(registry.select("refund", principal=Principal("bo", ["admin"])))


def test_good_matches_that_are_disabled_do_not_shorten_the_list(stocked):
    registry = stocked()
    for number in range(100):
        registry.disable(add(registry, f"refund_{number}", "Refund.").name)
    assert len(registry.select("refund", limit=8)) == 8


def test_few_tools_of_a_large_catalog_are_asked_about(registry):
    tools = [add(registry, f"refund_{number}", group="many", roles=["admin"]) for number in range(300)]
    tools.append(add(registry, "other", group="few"))
    for narrowing, count in ({"scope": ["few"]}, 1), ({"roles": []}, 1), ({}, 15):
        assert count_checked_and_ranked(tools, "refund", **narrowing) == (count, count)


def test_residents_are_always_offered_within_the_limit(stocked):
    registry = stocked()
    add(registry, "ask_person", "Hand over to a person.", resident=True)
    add(registry, "clock", "Tell the time.", resident=True)
    assert names(registry.select("refund", limit=3)) == ["refund_order", "ask_person", "clock"]
    assert names(registry.select("what time is it", limit=1)) == ["clock"]


def test_the_most_called_tools_become_resident_and_leave_room(stocked):
    registry = stocked(selection=Selection(resident_after_calls=2))
    registry.execute("jipiao")
    assert "jipiao" not in names(registry.select("order", limit=3))
    registry.execute("jipiao")
    assert "jipiao" in names(registry.select("order", limit=3))
    for _ in range(3):
        registry.execute("read_file")
    assert [name for name in names(registry.select("order", limit=3)) if "order" not in name] == ["read_file"]


def test_threads_register_and_select_at_once(registry):
    def work(number):
        add(registry, f"tool_{number}", f"Handles {number}.")
        return registry.select(str(number), limit=1)[0].name

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(200))) == [f"tool_{number}" for number in range(200)]


def test_a_registry_that_never_selects_loads_no_numpy():
    code = (
        "import sys; from toolcrib import Selection, ToolRegistry;"
        "registry = ToolRegistry(selection=Selection(embeddings=True));"
        "registry.tools().on_demand().export('openai'); sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "options", [{"embeddings": 3}, {"chooser": "gpt"}, {"base_url": "localhost"}, {"resident_after_calls": 0}]
)
def test_a_wrong_setting_is_named(options):
    with pytest.raises(ToolcribError, match=next(iter(options))):
        Selection(**options)


@pytest.mark.parametrize(
    ("name", "floor"), [("bfcl", 0.95), ("seal-tools", 0.975), ("toole", 0.735), ("acebench-zh", 0.985)]
)
def test_recall_on_public_sets(name, floor):
    with ToolRegistry() as registry:
        registry.load(data_path(f"selection/{name}/tools.jsonl"))
        queries = read_jsonl(data_path(f"selection/{name}/queries.jsonl"))
        assert recall(registry.select, queries) >= floor
