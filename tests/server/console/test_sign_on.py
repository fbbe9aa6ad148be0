"""Single sign-on, against a real OpenID provider."""

import re
import time
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pyotp
import pytest
from playwright.sync_api import expect

from tests.in_process import run_in
from tests.server.console.insides import sign_on
from tests.server.console.people import MARKUP, PASSWORD, Visitor, enrol, press, text_of
from tests.server.insides import accounts_of
from tests.support import eventually, free_port
from toolcrib import ToolcribError
from toolcrib.server import create_app

API = "urn:jwt:toolcrib"


@pytest.fixture
def company(registry, serve, openid_provider):
    """`company(jwt={...}, **sso)` serves the registry with single sign-on and that issuer's JWTs."""
    provider = openid_provider
    provider.advertise()

    def start(jwt=(), client=(), **sso):
        url = f"http://localhost:{(port := free_port())}"
        sso = provider.register(f"{url}/sign-in/callback", **dict(client)) | sso
        jwt = None if jwt is None else {"issuer": provider.issuer, "audience": API, **dict(jwt)}
        server = serve(registry, port=port, public_url=url, jwt=jwt, console={"sso": sso})

        def answer(visitor, subject, start="/sign-in/sso", **altered):
            """The address to which the provider sends this browser back."""
            there = httpx2.URL(visitor.get(start).headers["location"]).copy_merge_params(altered)
            return httpx2.URL(provider.authorize(str(there), subject)).raw_path.decode()

        def sign_in(subject, status=303, **claims):
            visitor = Visitor(server.client_with())
            assert visitor.get(answer(visitor, provider.person(subject, **claims))).status_code == status
            return visitor

        return SimpleNamespace(
            server=server,
            url=url,
            stranger=lambda: Visitor(server.client_with()),
            answer=answer,
            sign_in=sign_in,
            confirm=lambda visitor, subject: visitor.get(
                answer(visitor, subject, "/sign-in/sso?confirm=yes")
            ),
            agent=lambda subject: server.client_with(provider.tokens(subject, API)["access_token"]),
        )

    return start


def ask(agent, tool="refund"):
    return agent.post(f"/v1/tools/{tool}/call", json={"order": "A1"}).json()["id"]


def is_signed_in(visitor):
    return visitor.get("/account").status_code == 200


def add_authenticator(visitor, **fields):
    secret = re.search(
        r'name="secret" value="(\w+)"', visitor.post("/account/authenticator/begin", **fields).text
    )
    app = pyotp.TOTP(secret[1])
    assert visitor.post("/account/authenticator", proof=app.now()).status_code == 303
    return app


class TestOnBothStores:
    @pytest.fixture
    def location(self, store):
        return store

    def test_nobody_approves_their_own_agents_call_or_counts_twice(self, registry, shop, company):
        site = company()
        ann, bob, cai = (site.sign_in(name, roles=["approver"]) for name in ("ann", "bob", "cai"))
        id = ask(site.agent("ann"), "wipe")
        assert ann.post(f"/approvals/{id}/approve").status_code == 403
        bob.post(f"/approvals/{id}/approve")
        assert site.agent("bob").post(f"/v1/approvals/{id}/approve").is_client_error
        assert registry.approvals.get(id).status == "pending"
        cai.post(f"/approvals/{id}/approve")
        assert eventually(lambda: shop.effects) == ["A1"]
        assert [each.by for each in registry.approvals.get(id).decisions] == ["jwt:bob", "jwt:cai"]

    def test_roles_and_tenant_come_from_claims_at_each_sign_in(self, registry, shop, company, caplog):
        site = company(jwt={"tenant_claim": "org"}, roles_claim="groups")
        ann = site.sign_in("u1", groups=["approver"], org="茶行", preferred_username="王 小明")
        site.sign_in("u2", org="other")
        assert ann.get("/tools").status_code == 200
        assert ann.post(f"/approvals/{ask(site.agent('u2'))}/approve").is_client_error
        site.sign_in("u1", groups=[], org="茶行")
        assert ann.get("/tools").status_code == 403
        account = accounts_of(registry).get("王.小明")
        assert (account.principal.id, account.tenant, account.roles) == ("jwt:u1", "茶行", ())
        assert not is_signed_in(site.sign_in("u3", 403, groups=["admin"]))
        assert "no tenant in its claim 'org'" in caplog.text

    def test_a_disabled_person_is_out_and_their_approval_lapses(self, registry, shop, company):
        site, id = company(), shop.ask("wipe")
        ann, bob = (site.sign_in(name, roles=["approver"]) for name in ("ann", "bob"))
        ann.post(f"/approvals/{id}/approve")
        accounts_of(registry).change("ann", enabled=False, by="")
        assert not is_signed_in(ann)
        assert not is_signed_in(site.sign_in("ann", 403, roles=["approver"]))
        assert site.agent("ann").post(f"/v1/approvals/{id}/approve").is_client_error
        bob.post(f"/approvals/{id}/approve")
        assert [each.by for each in registry.approvals.get(id).decisions] == ["jwt:bob"]

    def test_a_password_account_can_be_joined_to_its_owner(self, registry, shop, company, location, tmp_path):
        site, earlier = company(), shop.ask("wipe")
        (ann := site.stranger()).sign_in(enrol(registry, "ann", "approver"))
        add_authenticator(ann, password=PASSWORD)
        ann.post(f"/approvals/{earlier}/approve")
        (tmp_path / "toolcrib.toml").write_text(f"store = '{location}'")
        assert "jwt:u7" in run_in(tmp_path, "accounts", "change", "ann", "--subject", "u7").stdout

        ann.sign_in("ann")
        assert ann.post(f"/approvals/{ask(site.agent('u7'))}/approve").status_code == 403
        again = site.sign_in("u7", roles=["approver"])
        assert "Authenticator app" in again.read("/account")
        again.post(f"/approvals/{earlier}/approve")
        assert [each.by for each in registry.approvals.get(earlier).decisions] == ["jwt:u7"]
        with pytest.raises(ToolcribError, match="has the account ann already"):
            accounts_of(registry).set_subject(enrol(registry, "bob"), "u7", by="")
        with pytest.raises(ToolcribError, match="cannot be changed"):
            accounts_of(registry).set_subject("ann", "u8", by="")


def test_a_name_never_leads_into_another_account(registry, company):
    site = company()
    enrol(registry, "root", "admin")
    assert site.sign_in("a|1", preferred_username="Root").get("/people").status_code == 403
    site.sign_in("a|2", preferred_username="root", email="r@example.com")
    site.sign_in("a|3", name=MARKUP)
    names = {account.subject: account.name for account in accounts_of(registry).all()}
    assert re.fullmatch(r"root-\w{8} r@example.com person-\w{8}", " ".join(names[f"a|{n}"] for n in "123"))
    assert site.stranger().sign_in("r@example.com", "").status_code == 401


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(company):
    site = company()
    ann, other = site.stranger(), site.stranger()
    back = site.answer(ann, "ann", "/sign-in/sso?next=/account")
    assert other.get(back).status_code == 400
    other.get("/sign-in/sso")
    assert other.get(back).status_code == 400
    own_state = httpx2.URL(other.get("/sign-in/sso").headers["location"]).params["state"]
    assert other.get(httpx2.URL(back).copy_set_param("state", own_state)).status_code == 502
    assert not is_signed_in(other)
    back = site.answer(ann, "ann", "/sign-in/sso?next=/account")
    assert ann.get(back).headers["location"] == "/account"
    assert ann.get(back).status_code == 400


def test_wrong_answers_sign_nobody_in(company, caplog):
    site = company()
    ann = site.stranger()
    assert "did not sign you in" in text_of(ann.get(site.answer(ann, "")))
    assert ann.get(site.answer(ann, "ann", nonce="another")).status_code == 502
    assert "nonce" in caplog.text
    for query in ("", "?state=令牌&code=%00", "?code=x"):
        assert ann.get(f"/sign-in/callback{query}").status_code == 400
    assert not is_signed_in(ann)
    assert (
        ann.get(site.answer(ann, "ann", "/sign-in/sso?next=//elsewhere.example")).headers["location"] == "/"
    )


def test_any_replica_finishes_a_sign_in_and_no_token_is_kept(
    registry, serve, company, openid_provider, location, caplog
):
    caplog.set_level("DEBUG", "toolcrib")
    site = company()
    settings = site.server.service.settings
    replica = serve(registry, public_url=site.url, jwt=settings.jwt, console=settings.console).client_with()
    ann = site.stranger()
    back = site.answer(ann, "ann")
    replica.cookies = ann.http.cookies
    assert replica.get(back, follow_redirects=True).url.path in ("/account", "/approvals")
    kept = caplog.text.encode() + b"".join(map(Path.read_bytes, location.parent.glob("toolcrib.db*")))
    reply = openid_provider.issued()[-1]
    assert not [name for name in ("access_token", "id_token") if reply[name].encode() in kept]


def test_claims_that_only_the_user_info_has_count_and_a_public_client_needs_no_jwt(company, openid_provider):
    site = company(None, {"token_endpoint_auth_method": "none"}, issuer=openid_provider.issuer)
    assert site.sign_in("ann", roles=["admin"], thin=True).get("/people").status_code == 200


def test_an_access_token_that_lives_a_minute_still_reads_the_user_info(company, openid_provider):
    openid_provider.set_token_seconds(60)
    try:
        assert company().sign_in("ann", roles=["admin"], thin=True).get("/people").status_code == 200
    finally:
        openid_provider.set_token_seconds(600)


def test_roles_in_the_access_token_count_if_it_is_this_persons_and_for_us(company, openid_provider, caplog):
    realm = company(jwt={"roles_claim": "realm_access.roles"})
    plain = company(jwt={"subject_claim": "oid"})
    realms, plains = (each.server.service.settings.console["sso"]["client_id"] for each in (realm, plain))
    roles = {"roles": ["admin"], "realm_access": {"roles": ["admin"]}}
    openid_provider.issue_by_default_for(API)
    try:
        for site, claims, is_admin in (
            (realm, {"aud": "account", "azp": realms}, True),  # As Keycloak has it by default.
            (realm, {"aud": "account", "azp": "another-client"}, False),
            (realm, {"iss": "https://another.example"}, False),
            (realm, {"exp": 1}, False),
            (plain, {"sub": "for-the-api"}, True),
            (plain, {"sub": "bob", "oid": None}, False),
            (plain, {"aud": "another-api", "azp": plains}, False),
        ):
            caplog.clear()
            ann = site.sign_in("ann", oid="42", in_access_token=roles | claims)
            assert (ann.get("/people").status_code == 200) == is_admin, claims
            assert ("signs in with no role: the claim" in caplog.text) != is_admin
    finally:
        openid_provider.issue_by_default_for(None)


def test_a_provider_with_a_subject_for_each_application_needs_a_common_claim(
    registry, shop, company, openid_provider, caplog
):
    openid_provider.advertise(subject_types_supported=["pairwise"])
    assert company().stranger().get("/sign-in/sso").status_code == 502
    assert "Set subject_claim" in caplog.text
    site = company(jwt={"subject_claim": "oid"})
    ann = site.sign_in("for-the-console", oid="42", roles=["approver"])
    id = ask(site.agent(openid_provider.person("for-the-api", oid="42")))
    assert registry.approvals.get(id).principal.id == "jwt:42"
    assert ann.post(f"/approvals/{id}/approve").status_code == 403
    assert site.agent("without-oid").get("/v1/tools").status_code == 401


def test_passwords_work_when_sign_on_does_not(registry, company, openid_provider, caplog):
    site = company(client_secret="not the secret")
    site.sign_in("ann", 502)
    assert "invalid_client: client authentication failed" in caplog.text
    assert "not the secret" not in caplog.text
    openid_provider.advertise(issuer="http://127.0.0.1/another")
    assert company().stranger().get("/sign-in/sso").status_code == 502
    root = company(None, issuer=f"http://127.0.0.1:{free_port()}").stranger()
    assert "Single sign-on failed" in text_of(root.get("/sign-in/sso"))
    assert root.sign_in(enrol(registry, "root", "admin")).status_code == 303


def test_signing_in_afresh_takes_the_place_of_the_password(registry, shop, company, monkeypatch):
    site = company()
    ann, thief = site.sign_in("ann", roles=["admin", "approver"]), site.stranger()
    thief.http.cookies = dict(ann.http.cookies)
    assert "First confirm" in text_of(ann.post("/people", name="li", password=""))
    assert "as someone else" in text_of(site.confirm(ann, "bob"))
    with monkeypatch.context() as patch:
        patch.setattr(sign_on, "CONFIRMED_SECONDS", -10)
        assert "did not ask you" in text_of(site.confirm(ann, "ann"))
    assert ann.post("/account/authenticator/begin").status_code == 403

    assert site.confirm(ann, "ann").status_code == 303
    assert ann.post("/people", name="li").status_code == 303
    assert is_signed_in(thief)
    assert thief.post("/people", name="mallory").status_code == 403
    assert site.stranger().get(f"/welcome/{ann.http.cookies['toolcrib_confirmed']}").status_code == 410
    app, id = add_authenticator(ann), shop.ask("pay")
    ann.post(f"/approvals/{id}/prove", step="authenticator", proof=app.at(time.time() + 30))
    assert eventually(lambda: shop.effects) == ["A1"]


def test_the_console_gives_such_an_account_neither_roles_nor_a_password(registry, company):
    site = company()
    ann, root = site.sign_in("ann", roles=["support"]), site.stranger()
    root.sign_in(enrol(registry, "root", "admin"))
    assert "jwt:ann" in root.read("/people/ann")
    assert "uses single sign-on" in text_of(root.post("/people/ann", action="link", password=PASSWORD))
    assert root.post("/people/ann", action="save", roles="admin", password=PASSWORD).status_code == 303
    site.confirm(ann, "ann")
    assert ann.post("/account/password", new_password=PASSWORD, repeated=PASSWORD).status_code == 409
    account = accounts_of(registry).get("ann")
    assert (account.roles, account.password_hash) == (("support",), "")


@pytest.mark.parametrize(
    ("sso", "jwt", "words"),
    [
        ({"client_id": "c"}, None, "needs the key 'issuer'"),
        ({"issuer": "https://id.example"}, None, "needs the key 'client_id'"),
        ({"issuer": "http://id.example", "client_id": "c"}, None, "issuer must be an https"),
        ({"issuer": "https://id.example", "client_id": "c", "scopes": "email"}, None, "list of scopes"),
        (
            {"issuer": "https://a.example", "client_id": "c"},
            {"issuer": "https://b.example", "audience": "x"},
            "that of",
        ),
    ],
)
def test_bad_settings_are_refused_at_the_start(registry, sso, jwt, words):
    with pytest.raises(ToolcribError, match=rf"\[console.sso\].*{words}"):
        create_app(registry, jwt=jwt, console={"sso": sso})


def test_without_sign_on_there_is_no_button_and_no_page(visitor):
    assert "sign-on" not in visitor().read("/sign-in")
    assert visitor().get("/sign-in/sso").status_code == 404


def test_in_a_browser_a_link_leads_through_the_provider_and_back(shop, company, openid_provider, browse):
    site, id = company(), shop.ask()
    openid_provider.person("u9", roles=["approver", "admin"], name="王小明")
    page = browse(f"{site.url}/approvals/{id}", locale="zh-CN")

    def through_the_provider(link):
        page.get_by_role("link", name=link).click()
        page.fill("[name=login]", "u9")
        press(page, "Continue")
        expect(page.locator(".me")).to_contain_text("王小明")

    through_the_provider("使用单点登录")
    press(page, "批准")
    assert eventually(lambda: shop.effects) == ["A1"]
    page.goto(f"{site.url}/account")
    through_the_provider("通过单点登录验证身份")  # Though the provider has a session, it asks again.
    press(page, "添加身份验证器")
    expect(page.locator("[name=secret]")).to_be_attached()


def test_an_address_that_is_not_verified_names_nobody(company, openid_provider):
    place = company(jwt={"subject_claim": "email"})
    assert is_signed_in(place.sign_in("real", email="ann@example.com", email_verified=True))
    assert not is_signed_in(place.sign_in("impostor", 502, email="ann@example.com", email_verified=False))
    assert [place.agent(each).get("/v1/tools").status_code for each in ("real", "impostor")] == [200, 401]


def test_a_person_whom_the_access_token_names_otherwise_is_refused(company, openid_provider, caplog):
    """As Okta does by default."""
    claims = {"roles": ["approver"], "in_access_token": {"sub": "ann@example.com", "uid": "00u1"}}
    openid_provider.issue_by_default_for(API)
    try:
        assert not is_signed_in(company().sign_in("00u1", 502, **claims))
        assert 'Set subject_claim = "uid" under [server.jwt]' in caplog.text
        assert is_signed_in(
            company(jwt={"subject_claim": "uid"}, subject_claim="sub").sign_in("00u1", **claims)
        )
    finally:
        openid_provider.issue_by_default_for(None)


def test_two_claims_that_name_a_person_differently_are_refused(company):
    place = company(jwt={"subject_claim": "email"}, subject_claim="sub")
    assert not is_signed_in(place.sign_in("00u2", 502, email="bo@example.com"))
