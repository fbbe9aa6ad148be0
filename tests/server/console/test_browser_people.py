"""Managing people in Chromium, with single sign-on and tenants."""

import re
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.in_process import run_in
from tests.server.console.people import PASSWORD, enrol, press
from tests.server.console.test_sign_on import add_authenticator, company  # noqa: F401
from tests.server.insides import accounts_of
from tests.server.processes import serving
from tests.sources.oauth.conftest import encryption_key, provider, shared_tracker, tracker  # noqa: F401
from tests.sources.oauth.protected import connect
from tests.sources.upstreams import open_gateway, write_config
from tests.support import eventually
from toolcrib import Principal, ToolcribError

# ruff: noqa: F811

TENANTS = {"tenant_claim": "org"}


@pytest.fixture
def run(tmp_path):
    return partial(run_in, tmp_path)


@pytest.fixture
def sign_on(browse, provider):
    """`sign_on(site, subject, **claims)` is a page that has come back from the provider."""

    def open_page(site, subject, locale="en-GB", **claims):
        page = browse(f"{site.url}/sign-in/sso", locale=locale)
        at_the_provider(page, provider.person(subject, **claims))
        return page

    return open_page


def at_the_provider(page, subject):
    page.fill("[name=login]", subject)
    press(page, "Continue")
    page.wait_for_url("http://localhost:*/**")


def open_confirmed(page, url, subject):
    page.goto(url)
    page.get_by_role("link", name="Confirm with single sign-on").click()
    at_the_provider(page, subject)


def submit(page, button):
    if (password := page.locator("[name=password]")).count():
        password.fill(PASSWORD)
    with page.expect_navigation():
        press(page, button)


@pytest.mark.parametrize(
    ("tenant", "claims", "said"), [(None, TENANTS, "has no tenant"), ("甲", {}, "sign-on names none")]
)
def test_an_account_that_sign_on_would_not_find_is_not_joined(registry, tmp_path, run, tenant, claims, said):
    write_config(tmp_path, {}, server={"jwt": {"issuer": "https://id.example", "audience": "a", **claims}})
    enrol(registry, "ann", "approver", tenant=tenant)
    assert said in run("accounts", "change", "ann", "--subject", "u1", "--role", "support").error
    assert accounts_of(registry).get("ann").principal == Principal("user:ann", ["approver"], tenant=tenant)


def test_a_refused_join_gives_no_role(registry, tmp_path, run):
    write_config(tmp_path, {})
    enrol(registry, "ann", "approver")
    assert (
        "nobody would be left" in run("accounts", "change", "ann", "--subject", "u1", "--role", "admin").error
    )
    assert accounts_of(registry).get("ann").roles == ("approver",)


def test_an_account_joined_before_there_were_tenants_moves_into_its_owners(registry, company, sign_on):
    accounts = accounts_of(registry)
    accounts.create("stranger", [], tenant="乙", by=f"user:{enrol(registry, 'ann', 'approver')}")
    accounts.set_subject("ann", "u1", by="")
    page = sign_on(site := company(jwt=TENANTS), "u1", org="甲", roles=["admin"])
    expect(page.locator(".me")).to_contain_text("ann")
    assert [(each.tenant, each.roles) for each in accounts.all() if each.subject] == [("甲", ("admin",))]
    page.goto(f"{site.url}/people")
    expect(page.locator(".log")).to_contain_text("Moved into a tenant")
    expect(page.locator("main")).not_to_contain_text("stranger")
    with pytest.raises(ToolcribError, match="has the account ann already"):
        accounts.set_subject(enrol(registry, "bob"), "u1", by="")


def test_the_only_administrator_with_a_password_is_not_joined(registry, company, sign_on):
    accounts, site = accounts_of(registry), company()
    enrol(registry, "ann", "admin")
    accounts.create("invited", ["admin"], by="")
    site.sign_in("u2", roles=["admin"])
    with pytest.raises(ToolcribError, match="accounts create NAME --role admin"):
        accounts.set_subject("ann", "u1", by="")
    enrol(registry, "root", "admin")
    accounts.set_subject("ann", "u1", by="")
    with pytest.raises(ToolcribError, match="last administrator"):
        accounts.change("root", enabled=False, by="")
    expect(sign_on(site, "u1").locator(".me")).to_contain_text("ann")


@pytest.mark.parametrize("tenant", [None, "甲"])
def test_the_only_administrator_by_sign_on_cannot_disable_themselves(registry, company, sign_on, tenant):
    site = company(jwt=TENANTS if tenant else {})
    accounts_of(registry).create("invited", ["admin"], tenant=tenant, by="")
    enrol(registry, "elsewhere", "admin", tenant="乙")
    page = sign_on(site, "ann", roles=["admin"], org=tenant)
    open_confirmed(page, f"{site.url}/people/ann", "ann")
    submit(page, "Disable")
    assert accounts_of(registry).get("ann").enabled
    expect(page.get_by_role("alert")).to_contain_text("last administrator")


def test_the_first_link_outlasts_everyone_but_an_administrator(registry, company, browse, tmp_path):
    accounts, site = accounts_of(registry), company()
    spare = accounts.link("first")
    site.sign_in("early")
    assert accounts.read_link(spare)
    site.sign_in("early", roles=["admin"])
    site.sign_in("early", roles=[])
    assert not accounts.read_link(spare)

    write_config(tmp_path, {})
    with serving(tmp_path) as server:
        page = browse(eventually(lambda: re.search(r"http\S+/welcome/\S+\n", server.log))[0].strip())
        for name in ("early", "root"):  # The link takes over nobody's account.
            page.fill("[name=name]", name)
            for field in page.locator("[type=password]").all():
                field.fill(PASSWORD)
            submit(page, "Save and sign in")
        expect(page.locator(".me")).to_contain_text("root")
    assert [each.roles for each in accounts.all()] == [(), ("admin", "approver")]


def test_every_button_saves_what_was_edited_above_it(registry, server, browse):
    accounts = accounts_of(registry)
    accounts.change(enrol(registry, "bob", "approver"), enabled=False, by="")
    page = browse(f"{server.url}/people/bob", enrol(registry, "ann", "admin"))
    page.locator("[name=role-approver]").uncheck()
    for number, button in enumerate(["Enable", "Make a password link", "Disable"]):
        page.fill("[name=roles]", role := f"role{number}")
        page.fill("[name=contact]", contact := f"json://127.0.0.1:9/{number}")
        submit(page, button)
        bob = accounts.get("bob")
        assert (bob.roles, bob.contact, bob.enabled) == ((role,), contact, button != "Disable")


def test_a_tenant_sees_the_changes_to_its_own_people_and_no_others(registry, company, sign_on):
    site = company(jwt=TENANTS)
    enrol(registry, "mei", tenant="甲")
    elsewhere = site.sign_in("u1", roles=["admin"], org="乙", name="twin")
    site.confirm(elsewhere, "u1")
    elsewhere.post("/people", name="stranger")
    add_authenticator(elsewhere)
    page = sign_on(site, "u1", roles=["admin"], org="甲", name="ann")
    open_confirmed(page, f"{site.url}/people/mei", "u1")
    submit(page, "Disable")
    page.goto(f"{site.url}/people")
    expect(page.locator(".log li").first).to_contain_text(re.compile(r"Account disabled\s+jwt:u1.*mei", re.S))
    expect(page.locator(".log")).not_to_contain_text(re.compile("stranger|twin|Second factor"))
    theirs = elsewhere.read("/people")
    assert ("Second factor added" in theirs, "Account disabled" in theirs) == (True, False)


def test_a_person_with_no_tenant_is_told_so(company, sign_on):
    site = company(jwt=TENANTS)
    expect(sign_on(site, "u1", "zh-CN").get_by_role("alert")).to_contain_text("没有给出你所属的租户")
    for path in ("/v1/tools/refund/call", "/mcp"):
        reply = site.agent("u1").post(path, json={})
        assert (reply.status_code, "names no tenant in its claim 'org'" in reply.text) == (401, True)


class TestWithAConnection:
    @pytest.fixture
    def registry(self, tmp_path, tracker, provider):
        with open_gateway(tmp_path, {"tracker": tracker.settings}) as gateway:
            enrol(gateway, "ann", tenant="甲")
            connect(gateway, provider, accounts_of(gateway).get("ann").principal)
            yield gateway

    def test_joining_revokes_the_connection(self, registry, provider, run, server, browse):
        token = provider.issued()[-1]["access_token"]
        assert (
            "user:ann is disconnected from tracker.\n"
            in run("accounts", "change", "ann", "--subject", "u1").output
        )
        assert not provider.introspect(token)["active"]
        page = browse(f"{server.url}/people", enrol(registry, "boss", "admin", tenant="甲"))
        expect(page.locator(".log")).to_contain_text("Upstream account disconnected")

    def test_joining_deletes_a_connection_that_cannot_be_revoked(self, registry, run, tmp_path):
        write_config(tmp_path, {})
        assert "Withdraw the access there too" in run("accounts", "change", "ann", "--subject", "u1").output
        with closing(sqlite3.connect(tmp_path / "toolcrib.db")) as store:
            assert store.execute("SELECT 1 FROM toolcrib_connections").fetchall() == []

    def test_logout_finds_its_owners_tenant_or_names_the_option(self, registry, provider, run):
        assert run("logout", "tracker", "--caller", "user:ann").returncode == 0
        assert "--tenant" in run("logout", "tracker", "--caller", "bob").output
        for tenant in "甲乙":
            connect(registry, provider, person := Principal("jwt:u1", tenant=tenant))
            accounts_of(registry).sign_on(person, [])
        assert "Name one with --tenant" in run("logout", "tracker", "--caller", "jwt:u1").error
