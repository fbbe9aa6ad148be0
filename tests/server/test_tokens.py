"""JWTs, from a loopback stand-in for an identity provider."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp, ServerSettings, authorize_in_browser
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

from tests.server.insides import signing_keys
from tests.server.mcp.clients import MODERN, connected, post, text
from tests.server.serving import hosted, http_client
from tests.sources.oauth.protected import follow
from toolcrib import Context
from toolcrib.server import create_app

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
    return jwt.encode(
        {k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid} if kid else None
    )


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


@pytest.fixture
def keys_clock(monkeypatch):
    """The time by which signing keys age. It stands still unless `now` is changed."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(signing_keys, "time", clock)
    return clock


def test_with_the_provider_down_tokens_wait_and_keys_work(provider, whoami, keys_clock):
    provider.status = 500
    ask = whoami(issuer="https://id.test", jwks_url=f"{provider.url}/keys")
    assert ask(token("https://id.test", provider.key)).status_code == 503
    assert ask(None).status_code == 200
    provider.status, keys_clock.now = 200, 2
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


@pytest.fixture
def site():
    """Serves `site.pages`: JSON data, a path to redirect to, or a function that gives either."""
    site = SimpleNamespace(pages={}, asked=[])

    def page(request):
        site.asked.append(request.url.path)
        found = site.pages.get(request.url.path)
        found = found() if callable(found) else found
        return (
            RedirectResponse(found) if isinstance(found, str) else JSONResponse(found, 200 if found else 404)
        )

    with hosted(Starlette(routes=[Route("/{path:path}", page)])) as site.url:
        yield site


def public(key, **more):
    kind = jwt.algorithms.RSAAlgorithm if isinstance(key, rsa.RSAPrivateKey) else jwt.algorithms.ECAlgorithm
    return kind.to_jwk(key.public_key(), as_dict=True) | more


def test_a_key_needs_no_id_or_algorithm_and_still_decides_the_algorithm(site, whoami):
    bare, named, sealing = (rsa.generate_private_key(65537, 2048) for _ in range(3))
    curve = ec.generate_private_key(ec.SECP384R1())
    shared = {"kty": "oct", "k": jwt.utils.base64url_encode(SECRET.encode()).decode()}
    keys = [public(named, kid="n", alg="PS512"), public(sealing, use="enc"), public(bare), public(curve)]
    site.pages["/keys"] = {"keys": [7, {"kty": "RSA"}, shared, *keys]}
    ask = whoami(issuer="https://id.test", jwks_url=f"{site.url}/keys")
    for key, algorithm, kid, status in (
        (bare, "RS256", None, 200),
        (bare, "PS256", None, 200),
        (bare, "RS512", "any", 200),
        (curve, "ES384", None, 200),
        (named, "PS512", "n", 200),
        (named, "PS512", None, 200),
        (named, "RS256", "n", 401),
        (sealing, "RS256", None, 401),
        (SECRET, "HS256", None, 401),
        (None, "none", None, 401),
    ):
        assert ask(token("https://id.test", key, algorithm, kid)).status_code == status, (algorithm, kid)
    assert site.asked == ["/keys"]


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("", "/.well-known/oauth-authorization-server"),
        ("/shop", "/.well-known/oauth-authorization-server/shop"),
        ("/shop/", "/.well-known/openid-configuration/shop"),
    ],
)
def test_keys_are_found_by_any_metadata_and_through_redirects(site, whoami, path, document):
    key = ec.generate_private_key(ec.SECP256R1())
    site.pages = {
        document: {"jwks_uri": f"{site.url}/old"},
        "/old": "/keys",
        "/keys": {"keys": [public(key)]},
    }
    assert whoami(issuer=site.url + path)(token(site.url + path, key)).status_code == 200


def test_a_redirect_to_an_unsafe_url_is_not_followed(site, whoami, monkeypatch):
    # So that this same server, by its other name, stands for another machine.
    monkeypatch.setattr(signing_keys, "is_loopback", lambda host: host == "127.0.0.1")
    key = ec.generate_private_key(ec.SECP256R1())
    site.pages = {
        "/old": site.url.replace("127.0.0.1", "localhost") + "/keys",
        "/keys": {"keys": [public(key)]},
    }
    assert whoami(issuer="id", jwks_url=f"{site.url}/old")(token("id", key)).status_code == 503
    assert site.asked == ["/old"]


def test_a_key_with_no_id_can_be_rotated(site, whoami, keys_clock):
    ask = whoami(issuer="id", jwks_url=f"{site.url}/keys")
    old, new = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    for key in (old, new):
        site.pages["/keys"] = {"keys": [public(key)]}
        keys_clock.now += 30
        assert ask(token("id", key, kid=None)).status_code == 200
    assert ask(token("id", old, kid=None)).status_code == 401


def test_keys_that_cannot_be_fetched_are_asked_for_ever_less_often(site, whoami, keys_clock):
    ask, key = whoami(issuer="id", jwks_url=f"{site.url}/keys"), ec.generate_private_key(ec.SECP256R1())
    fetches = []
    for keys_clock.now in (0, 1, 2, 5, 6, 13, 14, 30, 59, 60, 90):
        assert ask(token("id", key)).status_code == 503
        fetches += [keys_clock.now] * (len(site.asked) - len(fetches))
    assert fetches == [0, 2, 6, 14, 30, 60, 90]


def test_held_keys_serve_for_an_hour_of_an_outage_and_nobody_queues(site, whoami, keys_clock):
    key, unknown = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ask = whoami(issuer="id", jwks_url=f"{site.url}/keys")
    site.pages["/keys"] = {"keys": [public(key)]}
    assert ask(token("id", key)).status_code == 200
    site.pages["/keys"], keys_clock.now = None, 300
    assert [ask(token("id", each)).status_code for each in (key, unknown, key)] == [200, 503, 200]
    assert len(site.asked) == 2

    has_begun, may_end = threading.Event(), threading.Event()
    site.pages["/keys"], keys_clock.now = lambda: has_begun.set() or (may_end.wait(10) and None), 3599
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(ask, token("id", key))
        assert has_begun.wait(10)
        assert (ask(token("id", key)).status_code, fetching.done()) == (200, False)
        may_end.set()
    keys_clock.now = 3600
    assert (fetching.result().status_code, ask(token("id", key)).status_code) == (200, 503)


def test_a_key_that_the_provider_withdraws_is_not_held(site, whoami, keys_clock):
    ask, key = whoami(issuer="id", jwks_url=f"{site.url}/keys"), ec.generate_private_key(ec.SECP256R1())
    for keys_clock.now, keys, status in ((0, [public(key)], 200), (300, [], 503)):
        site.pages["/keys"] = {"keys": keys}
        assert ask(token("id", key)).status_code == status


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_a_token_whose_groups_were_left_out_is_refused_if_they_are_the_roles(whoami, overage, caplog):
    sent = token("shop", SECRET, "HS256", **overage)
    assert whoami(issuer="shop", secret=SECRET)(sent).status_code == 200
    reply = whoami(issuer="shop", secret=SECRET, roles_claim="groups")(sent)
    assert (reply.status_code, "200 groups" in reply.text, "200 groups" in caplog.text) == (401, True, True)


@pytest.mark.parametrize("public_url", [None, "https://tools.test/crib"])
def test_a_token_for_an_advertised_resource_works_there_alone(registry, public_url):
    registry.add_scene("客服", [])
    settings = {"issuer": "https://id.test", "audience": "tools", "secret": SECRET}
    with hosted(create_app(registry, jwt=settings, public_url=public_url)) as url, http_client(url) as http:

        def bearer(audience):
            return {"Authorization": f"Bearer {token('https://id.test', SECRET, 'HS256', aud=audience)}"}

        def status(path, headers):
            return post(http, "tools/list", {}, path=path, headers=headers).status_code

        whole, scene = (
            bearer(http.get(f"/.well-known/oauth-protected-resource{path}").json()["resource"])
            for path in ("/mcp", "/mcp/客服")
        )
        assert [status("/mcp", whole), status("/mcp/客服", whole), status("/mcp/客服", scene)] == [200] * 3
        assert status("/mcp", scene) == http.get("/v1/tools", headers=whole).status_code == 401
        assert status("/mcp", bearer("http://localhost:9/mcp") | {"Host": "localhost:9"}) == 401


def test_an_mcp_client_that_knows_only_the_url_signs_in_at_a_real_provider(registry, serve, openid_provider):
    @registry.tool(roles=["support"])
    def whoami(context: Context) -> str:
        return f"{context.principal.id} of {context.principal.tenant}"

    settings = {"issuer": openid_provider.issuer, "audience": "tools", "tenant_claim": "org"}
    url = serve(registry, jwt=settings | {"scopes": ["tools"]}).url + "/mcp"
    openid_provider.issue_jwts_for(url)
    person = openid_provider.person("mcp-user", roles=["support"], org="acme")

    async def browse(link):
        await asyncio.to_thread(follow, link, lambda page: openid_provider.authorize(page, person))

    async def sign_in_and_call():
        own = {url: ServerSettings(redirect_uri="http://127.0.0.1:0/{issuer_hash}")}
        user = OAuthApp("editor", store=InMemoryOAuthStore(), server_settings=own).auth(url, user_id="me")
        await authorize_in_browser(user, None, open_url=browse)
        async with connected(url, MODERN, await user.get_access_token()) as client:
            return text(await client.call_tool("whoami"))

    assert asyncio.run(sign_in_and_call()) == "jwt:mcp-user of acme"
