import subprocess
import sys
import traceback
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import pytest

from toolcrib import Limits, Policy, RiskLevel, Rule, Selection, ToolcribError, toolkits
from toolcrib.server import create_app

JWT = {"issuer": "https://id.test", "audience": "shop"}
PASSWORD = "hunter2"


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"result_chars": "5"}, "result_chars must be a whole number above 0, not '5'."),
        ({"result_chars": True}, "result_chars must be a whole number above 0, not True."),
        ({"breaker_failures": 5.0}, "breaker_failures must be a whole number above 0, not 5.0."),
        ({"background_workers": -1}, "background_workers must be a whole number, 0 or more, not -1."),
        ({"background_workers": False}, "background_workers must be a whole number, 0 or more, not False."),
        ({"breaker_pause_seconds": True}, "breaker_pause_seconds must be a number above 0, not True."),
        ({"breaker_pause_seconds": float("nan")}, "breaker_pause_seconds must be a number above 0, not nan."),
        ({"question_seconds": float("inf")}, "question_seconds must be above 0 and at most 1e9, not inf."),
        (
            {"breaker_pause_seconds": Decimal(1)},
            "breaker_pause_seconds must be a number above 0, not Decimal('1').",
        ),
    ],
)
def test_a_wrong_limit_is_refused_and_not_converted(limits, message):
    with pytest.raises(ToolcribError) as caught:
        Limits(**limits)
    assert str(caught.value) == message


def test_a_right_value_is_kept_as_it_was_given():
    assert repr(Limits(breaker_pause_seconds=2).breaker_pause_seconds) == "2"
    assert Selection(embeddings=Path("model")).embeddings == Path("model")


def test_a_table_may_be_any_mapping_and_false_leaves_a_url_out(registry):
    assert create_app(registry, jwt=MappingProxyType(JWT | {"jwks_url": False}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": ""}, "host must be a name or an address"),
        ({"auth": 0}, "auth must be true or false, not 0"),
        ({"colour": PASSWORD}, "no key 'colour'. It takes host, port"),
        ({"public_url": f"ftp://ann:{PASSWORD}@a.test"}, "public_url must be like"),
        ({"jwt": JWT | {"jwks_url": 0}}, "jwks_url must be"),
        ({"jwt": PASSWORD}, "jwt must be a table"),
        ({"jwt": JWT | {"secret": PASSWORD}}, "secret must be 32 characters or more"),
        ({"jwt": JWT | {"jwks_url": f"http://ann:{PASSWORD}@id.test"}}, "jwks_url must be an https://"),
        ({"notifications": {"webhook_secret": [PASSWORD]}}, "webhook_secret must be text"),
    ],
)
def test_a_wrong_setting_is_named_and_no_traceback_shows_a_credential(registry, settings, message):
    with pytest.raises(ToolcribError, match=message) as caught:
        create_app(registry, **settings)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("kind", "name", "right", "wrong"),
    [
        (Rule, "risk", RiskLevel.HIGH, 3),
        (Rule, "risk", "high", "hihg"),
        (Rule, "when", lambda arguments: True, ["always"]),
        (Policy, "variables", MappingProxyType({"cap": "1"}), [("cap", "1")]),
        (Policy, "rules", [Rule(tool="refund")], [{"tool": "refund"}]),
    ],
)
def test_a_setting_may_hold_an_enum_a_function_a_mapping_or_entries(kind, name, right, wrong):
    kind(**{name: right})
    with pytest.raises(ToolcribError, match=f"{name} must be"):
        kind(**{name: wrong})


def test_checking_settings_does_not_import_pydantic(tmp_path):
    (tmp_path / "toolcrib.toml").write_text("limits.result_chars = 5")
    program = (
        "import sys; from toolcrib import Policy, Quota, ToolRegistry;"
        "r = ToolRegistry(policy=Policy(quotas=[Quota(tool='*', at_most=5)]));"
        "r.register(lambda: 1, name='a', risk='low');"
        "ToolRegistry.from_config().close();"
        "print([name for name in sys.modules if name.startswith('pydantic')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "[]\n"


def test_a_toolkit_takes_numbers_and_flags_as_the_text_that_a_variable_gives(registry):
    options = {"read_only": "True", "timeout_seconds": "0.5", "max_bytes": "5"}
    assert [each.name for each in registry.register_all(toolkits.http(("a.test",), **options))] == ["fetch"]


@pytest.mark.parametrize(
    ("name", "given"), [("max_bytes", "5.5"), ("read_only", "maybe"), ("allow", {"example.com": 1})]
)
def test_a_toolkits_option_that_has_no_one_reading_is_refused(name, given):
    with pytest.raises(ToolcribError, match=f"{name} must be"):
        toolkits.http(**{"allow": "example.com", name: given})
