"""JWTs, from a loopback stand-in for an identity provider."""

import time
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.server.serving import hosted
from toolcrib import Context

SECRET = "0123456789abcdef" * 4


@pytest.fixture
def provider():
    provider = SimpleNamespace(key=ec.generate_private_key(ec.SECP256R1()), status=200)
    public = jwt.algorithms.ECAlgorithm.to_jwk(provider.key.public_key(), as_dict=True) | {"kid": "one"}
    routes = [
        Route(
            "/.well-known/openid-configuration", lambda _: JSONResponse({"jwks_uri": f"{provider.url}/keys"})
        ),
        Route("/keys", lambda _: JSONResponse({"keys": [public]}, provider.status)),
    ]
    with hosted(Starlette(routes=routes)) as provider.url:
        yield provider


@pytest.fixture
def whoami(registry, serve):
    @registry.tool
    def whoami(context: Context) -> list:
        return [context.principal.id, context.principal.roles]

    def start(**settings):
        server = serve(registry, jwt={"audience": "tools", **settings})
        return lambda token: server.client_with(token or server.key()).post("/v1/tools/whoami/call")

    return start


def token(issuer, key, algorithm="ES256", kid="one", **changes):
    claims = {"iss": issuer, "aud": "tools", "sub": "ann", "exp": time.time() + 600} | changes
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid})


def test_a_token_is_checked_against_its_issuers_keys(provider, whoami):
    ask, url, key = whoami(issuer=provider.url, roles_claim="realm.roles"), provider.url, provider.key
    assert ask(token(url, key, realm={"roles": ["support"]})).json()["value"] == ["jwt:ann", ["support"]]
    assert ask(token(url, key, sub="key:boss", roles=["admin"])).json()["value"] == ["jwt:key:boss", []]
    for bad in (
        token("https://other.test", key),
        token(url, key, aud="another-service"),
        token(url, key, aud=None),
        token(url, key, exp=time.time() - 60),
        token(url, key, exp=None),
        token(url, key, nbf=time.time() + 600),
        token(url, key, sub=None),
        token(url, key, sub=""),
        token(url, key, sub="\ud800"),
        token(url, key, kid="two"),
        token(url, ec.generate_private_key(ec.SECP256R1())),
        token(url, SECRET, "HS256"),
        token(url, None, "none"),
        "not.a.token",
    ):
        assert ask(bad).status_code == 401


def test_with_the_provider_down_tokens_wait_and_keys_work(provider, whoami):
    provider.status = 500
    ask = whoami(issuer="https://id.test", jwks_url=f"{provider.url}/keys")
    assert ask(token("https://id.test", provider.key)).status_code == 503
    assert ask(None).status_code == 200
    provider.status = 200
    assert ask(token("https://id.test", provider.key)).status_code == 200


def test_a_shared_secret_can_sign_tokens(whoami):
    ask = whoami(issuer="shop", secret=SECRET, roles_claim="scope")
    assert ask(token("shop", SECRET, "HS256", scope="a b")).json()["value"] == ["jwt:ann", ["a", "b"]]
    assert ask(token("shop", SECRET[::-1], "HS256")).status_code == 401


def test_with_a_tenant_claim_a_token_that_lacks_it_is_refused(whoami, registry):
    ask = whoami(issuer="shop", secret=SECRET, tenant_claim="org.id")
    for given, tenant in (("甲公司", "甲公司"), (42, "42")):
        id = ask(token("shop", SECRET, "HS256", org={"id": given})).json()["id"]
        assert registry.audit.get(id).tenant == tenant
    for org in (None, {}, "acme", *({"id": bad} for bad in (None, "", True, ["a"], "a\0", "x" * 201))):
        reply = ask(token("shop", SECRET, "HS256", org=org))
        assert (reply.status_code, "org.id" in reply.text) == (401, True)
