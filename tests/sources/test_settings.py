import pytest

from tests.support import free_port
from toolcrib import ToolcribError

NOWHERE = f"http://127.0.0.1:{free_port()}/mcp"


def test_variables_are_filled_in_through_lists_and_tables(serve, api, monkeypatch):
    monkeypatch.setenv("CITY", "北京 ${OTHER}")
    monkeypatch.setenv("WANTED", "op")
    monkeypatch.delenv("OTHER", raising=False)
    fixed = {"a": "${CITY}", "b": 3, "c": "${OTHER:-none}", "d": "$${CITY} $CITY"}
    operation = {"operationId": "op", "parameters": [{"name": name, "in": "query"} for name in fixed]}
    serve({"/x": {"get": operation}}, fixed=fixed, include=["${WANTED}"]).execute("api__op")
    assert api.seen[0].query == {"a": ["北京 ${OTHER}"], "b": ["3"], "c": ["none"], "d": ["${CITY} $CITY"]}


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"url": NOWHERE, "headers": {"A": "${UNSET_TOKEN}"}}, "'up'.*UNSET_TOKEN is not set"),
        ({"url": NOWHERE, "header": {}}, "no setting 'header'. Did you mean 'headers'"),
        ({"url": NOWHERE, "env": {}}, "no setting 'env'"),
        ({"url": "ftp://127.0.0.1"}, "url must be an http"),
        ({"url": NOWHERE, "headers": {"A": "one\r\nB: two"}}, "headers must be .* one-line"),
        ({"url": NOWHERE, "risk": "none"}, "Source 'up': risk must be"),
        ({"command": "server --flag"}, "command must be a list"),
        ({"command": ["server"], "include": "get_*"}, "include must be a list"),
        ({"openapi": "absent.yaml"}, "'up'.*absent.yaml"),
        ({"openapi": "toolcrib.toml"}, "not an OpenAPI document"),
    ],
)
def test_a_wrong_setting_is_named(gateway, source, complaint):
    with pytest.raises(ToolcribError, match=complaint):
        gateway({"up": source})


def test_a_wrong_override_is_an_error_even_while_its_upstream_is_down(gateway):
    with pytest.raises(ToolcribError, match="risk must be"):
        gateway({"up": {"command": ["no-such-program"]}}, tools={"up__x": {"risk": "hihg"}})
