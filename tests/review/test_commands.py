import json
from functools import partial

import pytest

from tests.in_process import run_in

SHOP = """
from toolcrib import ToolRegistry

registry = ToolRegistry()
for version, kind in (("1", "number"), ("2", "integer")):
    count = {"type": kind, "description": "How many orders to list."}
    registry.register(
        {"name": "list_orders", "description": "List the newest orders of one customer.",
         "parameters": {"properties": {"count": count}}},
        version=version, group="orders", roles=["staff"],
    )
for n in range(15):
    registry.register({"name": f"shelf_{n}", "description": f"Count the stock on shelf {n}."}, group="stock")
registry.add_scene("shop", ["orders", "stock"])
"""


@pytest.fixture
def toolcrib(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return partial(run_in, tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(file, description="查询一位顾客最近的订单。", **properties):
        entry = {"name": "list_orders", "description": description, "inputSchema": {"properties": properties}}
        (tmp_path / file).write_text(json.dumps({"tools": [entry]}, ensure_ascii=False), encoding="utf-8")
        return file

    return save


def test_diff_exits_1_only_for_a_breaking_change(toolcrib, save):
    wide, narrow = save("wide.json", count={"type": "number"}), save("narrow.json", count={"type": "integer"})

    breaking, widening = toolcrib("diff", wide, narrow, "--json"), toolcrib("diff", narrow, wide)

    assert (breaking.returncode, widening.returncode) == (1, 0)
    names = {part: [tool["name"] for tool in tools] for part, tools in json.loads(breaking.stdout).items()}
    assert names == {"added": [], "removed": [], "changed": ["list_orders"], "breaking": ["list_orders"]}
    assert "parameters.count: takes number instead of integer" in widening.stdout


def test_diff_compares_versions_with_each_other_and_with_a_file(toolcrib, save):
    versions = toolcrib("diff", "list_orders@1", "list_orders@2", "--app", "shop:registry")
    assert "takes integer instead of number [BREAKING]" in versions.stdout
    mixed = toolcrib("diff", "list_orders", save("next.json"), "--app", "shop:registry")
    assert "parameters.count: removed [BREAKING]" in mixed.stdout


def test_unreadable_input_and_wrong_usage_exit_2(toolcrib, save):
    for arguments, words in (
        (["diff", "absent.json", save("a.json")], "absent.json"),
        (["lint", "a.json", "--off", "nonsense"], "no lint rule"),
    ):
        done = toolcrib(*arguments)
        assert done.returncode == 2
        assert words in done.stderr


def test_lint_exits_1_for_an_error_unless_its_rule_is_off(toolcrib, save):
    file = save("bare.json", description="", count={"type": "integer"})

    failed, passed = toolcrib("lint", file, "--json"), toolcrib("lint", file, "--off", "missing-description")

    assert (failed.returncode, passed.returncode) == (1, 0)
    assert list(json.loads(failed.stdout)[0]) == ["tool", "rule", "severity", "path", "message"]
    assert passed.stdout.endswith("1 tool: 0 errors, 1 warning, 0 info.\n")


def test_lint_counts_a_registrys_scenes_with_the_tools_that_need_a_role(toolcrib):
    findings = json.loads(toolcrib("lint", "--app", "shop:registry", "--json").stdout)
    assert [(finding["rule"], finding["path"]) for finding in findings] == [("large-scene", "scenes.shop")]


def test_lint_fails_for_a_rule_or_scene_that_names_nothing(toolcrib, tmp_path):
    misspelt = SHOP.replace("import ToolRegistry", "import Policy, Rule, ToolRegistry").replace(
        "ToolRegistry()", "ToolRegistry(policy=Policy(rules=[Rule(tool='list_ordrs')]))"
    )
    (tmp_path / "typo.py").write_text(misspelt + "registry.add_scene('store', ['stok'])")
    lint = partial(toolcrib, "lint", "--app", "typo:registry", "--off", "large-scene")

    done = lint("--json")

    rule, scene = findings = json.loads(done.stdout)
    assert done.returncode == 1
    assert {(f["tool"], f["rule"], f["severity"]) for f in findings} == {("*", "unknown-name", "error")}
    assert (rule["path"], scene["path"]) == ("policy.rules", "scenes.store")
    assert "'list_ordrs'" in rule["message"] and "'stok'" in scene["message"]
    assert lint("--off", "unknown-name").returncode == 0


def test_lint_says_what_a_provider_would_refuse(toolcrib, save):
    file = save("long.json", note={"type": "string", "description": "A note for staff.", "maxLength": 9000})
    done = toolcrib("lint", file, "--provider", "llama.cpp")
    assert done.returncode == 1
    assert "error provider at #/properties/note\n    maxLength: " in done.stdout
    name = done.stdout.splitlines()[0]
    assert toolcrib("lint", file, "--provider", "llama.cpp", "--off", f"{name}:provider").returncode == 0
