"""A setting that can have no effect is reported."""

from typing import get_args, get_type_hints

import pytest

from tests.server.processes import serving
from tests.support import run_command
from toolcrib import DefinitionError, Policy, Rule, ToolRegistry


def test_a_rule_or_scene_that_names_nothing_is_warned_of_at_the_first_call(caplog):
    rules = [Rule(tool="refnd"), Rule(tool="ref*"), Rule(tool="git__*")]
    with ToolRegistry(policy=Policy(rules=rules)) as registry:
        registry.add_scene("support", ["shpo"])
        registry.register(lambda: None, name="refund", group="shop")
        assert caplog.messages == []
        for _ in range(2):
            registry.execute("refund")
        assert caplog.messages == [
            "The entry rules[1] guards nothing for 'refnd': no tool has that name. Did you mean 'refund'?",
            "The entry rules[3] guards nothing for 'git__*': no tool has that name.",
            "The scene 'support' names 'shpo', which is no group. Did you mean 'shop'?",
        ]


def test_serving_an_app_says_what_it_does_not_take_from_the_config(tmp_path):
    (tmp_path / "shop.py").write_text("import toolcrib\nregistry = toolcrib.ToolRegistry()\n")
    (tmp_path / "toolcrib.toml").write_text("[console]\nenabled = false\n[limits]\nresult_chars = 99\n")
    with serving(tmp_path, "--app", "shop") as server:
        assert server.url and "[server], [console]" in server.log and "--config toolcrib.toml" in server.log
    with serving(tmp_path, "--app", "shop", "--config", "toolcrib.toml") as server:
        assert server.url and "does not set: limits." in server.log
    (tmp_path / "toolcrib.toml").write_text('[policy]\nthreshold = "low"\n')
    refused = run_command(tmp_path, "list", "--app", "shop", "--config", "toolcrib.toml")
    assert "policy here would guard nothing" in refused.stderr


def test_type_checkers_know_every_option(registry):
    [typed] = get_args(get_type_hints(ToolRegistry.register)["options"])
    with pytest.raises(DefinitionError) as caught:
        registry.register(lambda: None, name="refund", xyzzy=1)
    assert str(caught.value).endswith(f"It takes {', '.join(typed.__annotations__)}.")
