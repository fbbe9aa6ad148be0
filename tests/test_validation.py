import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal

import pytest

from toolcrib import Limits, RiskLevel, Selection, ToolcribError
from toolcrib.base.validation import Must, check_fields, validate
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


@dataclass(frozen=True, slots=True)
class Plan:
    risk: Annotated[RiskLevel | str, Must("a level", lambda risk: risk in list(RiskLevel))] = RiskLevel.LOW
    when: Annotated[Callable[..., bool] | Mapping[str, Any], Must("a function or a table")] | None = None
    limits: Annotated[Sequence[Limits], Must("a list of Limits")] = ()

    def __post_init__(self):
        check_fields(Plan, self)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("risk", RiskLevel.HIGH, 3),
        ("risk", "high", "hihg"),
        ("when", callable, "always"),
        ("when", MappingProxyType({"amount": 1}), [("amount", 1)]),
        ("limits", [Limits()], [{"result_chars": 5}]),
    ],
)
def test_a_field_may_hold_an_enum_a_function_or_dataclasses(name, right, wrong):
    assert getattr(Plan(**{name: right}), name) is right
    with pytest.raises(ToolcribError, match=f"{name} must be a"):
        Plan(**{name: wrong})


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


@pytest.mark.parametrize(
    ("annotation", "given", "kept"),
    [(int, "5", 5), (float, "0.5", 0.5), (bool, "False", False), (tuple[str, ...], ["a"], ("a",))],
)
def test_what_a_variable_or_toml_gives_is_converted_only_on_request(annotation, given, kept):
    assert repr(validate("setting", annotation, given, strict=False)) == repr(kept)
    with pytest.raises(ToolcribError, match="setting must be"):
        validate("setting", annotation, given)


@pytest.mark.parametrize(
    ("annotation", "given"),
    [(int, "5.5"), (bool, "maybe"), (Sequence[str], "text"), (list[str], {"a": 1}), (Literal[False], 0)],
)
def test_what_has_no_one_reading_is_never_converted(annotation, given):
    with pytest.raises(ToolcribError, match="setting must be"):
        validate("setting", annotation, given, strict=False)
