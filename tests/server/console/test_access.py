"""Who gets in, and what each may do."""

import re

import pytest

from tests.server.console.insides import PAGES
from tests.server.console.people import PASSWORD, Visitor, enrol, text_of
from tests.server.insides import accounts_of
from tests.support import eventually
from toolcrib import ToolcribError
from toolcrib.server import create_app

NEW = {"new_password": "一二三四五六七八九十甲乙", "repeated": "一二三四五六七八九十甲乙"}
GUARDED = [page for page in PAGES if not page.path.startswith(("/sign-in", "/welcome", "/prefer"))]


def open_page(visitor, page, id):
    path = re.sub(
        r"\{.*?\}", lambda blank: {"{id}": id, "{format}": "csv"}.get(blank[0], "refund"), page.path
    )
    return (
        visitor.get(path) if page.method == "GET" else visitor.post(path, action="disable", password=PASSWORD)
    )


def test_every_route_refuses_a_missing_sign_in(registry, shop, server, visitor):
    id, stranger, with_key = shop.ask(), visitor(), Visitor(server.client("admin", "approver"))
    for page in GUARDED:
        for each in (stranger, with_key):
            response = open_page(each, page, id)
            if page.method == "GET":
                assert response.headers["location"].startswith("/sign-in"), page
            else:
                assert response.status_code == 401, page
    assert registry.approvals.get(id).status == "pending"


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("support", r"\w+ /(account.*|connect/.*|sign-out|)"),
        ("finance", r"\w+ /(account.*|connect/.*|sign-out|approvals.*|)"),
        ("approver", r"\w+ /(account.*|connect/.*|sign-out|approvals.*|)|GET /tools.*"),
    ],
)
def test_every_route_refuses_a_wrong_role(registry, shop, visitor, role, allowed):
    id, ann = shop.ask(), visitor("ann", role)
    for page in GUARDED:
        if not re.fullmatch(allowed, f"{page.method} {page.path}"):
            response = open_page(ann, page, id)
            assert (response.status_code, "lacks the role" in response.text) == (403, True), page
    assert ann.get("/tools/refund?tab=try").status_code == 403
    assert registry.get("refund").enabled


def test_every_form_refuses_another_browsers_token_and_another_site(registry, shop, visitor):
    id, ann, other = shop.ask(), visitor("ann", "admin", "approver"), visitor("bob").csrf
    for page in (page for page in PAGES if page.method == "POST"):
        for data in ({}, {"csrf": other}, {"csrf": "令牌"}):
            assert "out of date" in ann.http.post(re.sub(r"\{.*?\}", id, page.path), data=data).text, page
    for headers in ({"sec-fetch-site": "same-site"}, {"origin": "https://elsewhere.example"}):
        assert (
            ann.http.post(f"/approvals/{id}/approve", data={"csrf": ann.csrf}, headers=headers).status_code
            == 403
        )
    assert ann.get(f"/approvals/{id}/approve").status_code == 404
    assert registry.approvals.get(id).status == "pending"


def test_a_session_is_no_credential_for_the_api(visitor):
    assert visitor("ann", "admin").get("/v1/tools").status_code == 401


def test_an_administrator_sees_requests_and_cannot_decide_them(shop, visitor):
    id, ann = shop.ask(), visitor("ann", "admin")
    assert "You cannot approve this: that takes the role 'approver'" in ann.read("/approvals")
    assert [ann.post(f"/approvals/{id}/{verb}").status_code for verb in ("approve", "reject")] == [403, 403]


def test_a_role_from_a_rule_sees_only_its_own_calls(shop, visitor):
    theirs, other, ann = shop.ask("write_off", "MINE"), shop.ask("refund", "OTHER"), visitor("ann", "finance")
    assert re.findall("MINE|OTHER", ann.read("/approvals")) == ["MINE"]
    assert ann.get("/approvals/count").json() == {"waiting": 1}
    assert (
        ann.get(f"/approvals/{other}").status_code
        == ann.post(f"/approvals/{other}/approve").status_code
        == 404
    )
    ann.post(f"/approvals/{theirs}/approve")
    assert eventually(lambda: shop.effects) == ["MINE"]


def test_the_plain_form_cannot_skip_a_second_factor(registry, shop, visitor):
    id, ann = shop.ask("pay"), visitor("ann", "approver")
    assert "it needs a second factor" in text_of(ann.post(f"/approvals/{id}/approve"))
    for step in ("", "code", "passkey", "authenticator", "password"):
        assert ann.post(f"/approvals/{id}/prove", step=step, proof="").status_code == 403
    assert ann.post(f"/approvals/{id}/prove", step="code", proof="1").status_code == 429
    assert registry.approvals.get(id).status == "pending"


class TestOnBothStores:
    @pytest.fixture
    def location(self, store):
        return store

    def test_the_first_link_makes_one_administrator(self, registry, visitor):
        link, spare = (f"/welcome/{accounts_of(registry).link('first')}" for _ in range(2))
        ann = visitor()
        assert ann.get(link).status_code == ann.get(link).status_code == 200
        assert (
            "12 characters or more" in ann.post(link, name="ann", new_password="short", repeated="short").text
        )
        assert "differ" in ann.post(link, name="ann", **NEW | {"repeated": PASSWORD}).text
        assert "no spaces" in ann.post(link, name="a n", **NEW).text
        assert ann.post(link, name="Ａnn", **NEW).status_code == 303
        assert "ann Approver" in ann.read("/people").replace("Administrator ", "")
        assert [visitor().post(each, name="eve", **NEW).status_code for each in (link, spare)] == [410, 410]
        assert accounts_of(registry).get("ann").password_hash.startswith("$argon2id$")

    def test_guesses_are_limited_alike_for_any_name(self, registry, visitor):
        enrol(registry, "ann", "approver")
        guesser = visitor()
        for name in ("ann", "nobody"):
            assert [guesser.sign_in(name, "guess").status_code for _ in range(6)] == [401] * 5 + [429]
        assert guesser.sign_in("ANN").status_code == 429
        elsewhere = visitor()
        elsewhere.http.headers["x-forwarded-for"] = "192.0.2.1"  # As a proxy on this machine would say.
        assert elsewhere.sign_in("ann").status_code == 303


def test_right_passwords_are_not_limited(visitor):
    ann = visitor("ann")
    assert {ann.sign_in("ann").status_code for _ in range(6)} == {303}


def test_signing_in_and_out_each_end_the_old_token(registry, visitor):
    ann, thief = visitor(), visitor()
    enrol(registry, "ann", "approver")
    ann.get("/sign-in")
    for step in (lambda: ann.sign_in("ann"), lambda: ann.post("/sign-out")):
        thief.http.cookies = dict(ann.http.cookies)
        step()
        assert thief.get("/account").status_code == 303


def test_sessions_and_links_expire(registry, visitor, clock):
    ann, link = visitor("ann"), accounts_of(registry).link("password", "ann")
    assert ann.get("/account").status_code == ann.get(f"/welcome/{link}").status_code == 200
    clock.move(25 * 3600)
    assert (ann.get("/account").status_code, ann.get(f"/welcome/{link}").status_code) == (303, 410)


def test_a_new_password_signs_other_devices_out(visitor):
    ann, phone = visitor("ann"), visitor()
    phone.sign_in("ann")
    assert ann.post("/account/password", password="wrong", **NEW).status_code == 403
    ann.post("/account/password", password=PASSWORD, **NEW)
    assert (ann.get("/account").status_code, phone.get("/account").status_code) == (200, 303)
    assert phone.sign_in("ann").status_code == 401


@pytest.mark.parametrize(
    "target", ["//elsewhere.example", "https://elsewhere.example", "/\\x", "/a/../../x", "/a\r\nx:y"]
)
def test_nobody_is_sent_to_another_site(visitor, target):
    assert visitor().get("/prefer", params={"next": target}).headers["location"] == "/"


def test_cookies_and_headers_are_strict(registry, serve):
    response = serve(registry, public_url="https://tools.example.com").client_with().get("/sign-in")
    assert re.fullmatch(
        r"__Host-toolcrib_session=\S+; HttpOnly; Path=/; SameSite=lax; Secure", response.headers["set-cookie"]
    )
    policy = response.headers["content-security-policy"]
    assert set(re.findall(r"'.*?'|https?:|data:|\*", policy)) == {"'none'", "'self'"}
    assert "frame-ancestors 'none'" in policy
    assert response.headers["cache-control"] == "no-store"


def test_the_console_can_be_turned_off(registry, serve):
    assert serve(registry, console={"enabled": False}).client_with().get("/sign-in").status_code == 404
    with pytest.raises(ToolcribError, match="Did you mean 'session_hours'"):
        create_app(registry, console={"session_hour": 1})
