"""Labels, masks and secrets that are given in several places add up."""

import pytest

import toolcrib
from toolcrib import DefinitionError, ToolRegistry, toolkits

MODULE = """
from toolcrib import tool

@tool(labels=["untrusted"], mask=["card"], redact=["pin"])
def customer(pin: str, name: str): return "ann@example.com 13812345678 4111111111111111"
"""


@pytest.mark.parametrize(
    ("own", "labels", "text"),
    [
        (
            'labels = ["metered"]\nmask = ["phone"]',
            ("untrusted", "shop", "metered"),
            "[email] [phone] [card]",
        ),
        ('labels = ["!untrusted"]\nmask = ["!email"]', ("shop",), "ann@example.com 13812345678 [card]"),
        ("labels = []\nmask = []", ("untrusted", "shop"), "[email] 13812345678 [card]"),
    ],
)
def test_labels_masks_and_secrets_add_up_in_a_config(tmp_path, own, labels, text):
    (tmp_path / "joined_shop.py").write_text(MODULE)
    (path := tmp_path / "toolcrib.toml").write_text(
        '[sources.s]\nmodule = "joined_shop"\nlabels = ["shop"]\nmask = ["email"]\n'
        f'[tools.customer]\nredact = ["name"]\n{own}'
    )
    with ToolRegistry.from_config(path) as registry:
        assert registry.get("customer").labels == labels
        assert registry.execute("customer", {"pin": "pin-17", "name": "Li Wei"}).text == text
        assert registry.audit.query()[0].arguments == {"pin": "[redacted]", "name": "[redacted]"}


def test_labels_add_up_in_code(registry):
    fetch, _ = registry.register_all(toolkits.http(["example.com"]), labels="metered")
    assert fetch.labels == ("untrusted", "outbound", "metered")
    handler = toolcrib.tool(labels="untrusted")(lambda: None)
    assert registry.register({"name": "a", "labels": ["b"]}, handler, labels=["c"]).labels == (
        "untrusted",
        "b",
        "c",
    )


@pytest.mark.parametrize("marks", [{"labels": "untrusted"}, {"risk": "high"}])
def test_binding_a_handler_drops_none_of_its_guards(registry, marks):
    registry.register({"name": "a", "labels": ["metered"], "risk": "medium"})
    with pytest.raises(DefinitionError, match="would drop"):
        registry.bind_handler("a", toolcrib.tool(**marks)(lambda: None))
