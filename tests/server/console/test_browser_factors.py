"""Each second factor in Chromium, and the notifications that lead to a request."""

import base64
import re
import time

import pyotp
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.server.console.people import PASSWORD, enrol
from tests.support import eventually, free_port


def prove(page, kind, code, verb="Approve"):
    form = page.locator(".factor-forms form", has_text=kind)
    form.get_by_role("textbox").fill(code)
    form.get_by_role("button", name=verb).click()


def proofs_of(registry, id):
    return [decision.second_factor for decision in registry.approvals.get(id).decisions]


def test_an_authenticators_code_approves_one_call(registry, shop, server, browse):
    first, second = shop.ask("pay"), shop.ask("pay", "B2")
    page = browse(f"{server.url}/approvals/{first}", enrol(registry, "ann", "approver"))
    url = page.url
    page.get_by_role("link", name="Add one").click()
    page.locator("#enrol [name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Add an authenticator app").click()
    app = pyotp.TOTP(page.locator("#secret").inner_text().replace(" ", ""))
    page.get_by_placeholder("6 digits").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_placeholder("6 digits").fill(app.now())
    page.keyboard.press("Enter")
    expect(page.get_by_text("The second factor is added.")).to_be_visible()

    code = app.at(int(time.time()) + 30)  # Enrolling used up the present one.
    page.goto(url)
    prove(page, "Authenticator app", code)
    expect(page.locator("#outcome")).to_contain_text("done with A1")
    page.goto(url.replace(first, second))
    page.get_by_label("Reason to reject").fill("half a rea")
    for proof, refusal in ((code, "Wait for the app to show the next one"), ("wrong", "not accepted")):
        prove(page, "Authenticator app", proof)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
        expect(page.get_by_label("Reason to reject")).to_have_value("half a rea")
    assert (proofs_of(registry, first), shop.effects) == (["authenticator"], ["A1"])


def test_a_passkey_approves_only_if_the_device_knows_its_owner(registry, shop, server, browse):
    page = browse(f"{server.url}/account", enrol(registry, "ann", "approver"))
    browser = page.context.new_cdp_session(page)
    browser.send("WebAuthn.enable")
    options = {
        "protocol": "ctap2",
        "transport": "internal",
        "hasUserVerification": True,
        "isUserVerified": True,
    }
    device = browser.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    page.locator("#enrol [name=password]").fill("a stolen session")
    page.get_by_role("button", name="Add a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("not your current password")
    page.locator("#enrol [name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Add a passkey").click()
    expect(page.get_by_text("The second factor is added.")).to_be_visible()

    id = shop.ask("pay")
    page.goto(page.url.replace("/account", "/approvals"))
    page.get_by_role("link", name="Verify and approve").click()
    page.wait_for_url(f"**/{id}")
    browser.send("WebAuthn.setUserVerified", device | {"isUserVerified": False})
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("The passkey was not used")
    assert shop.effects == []
    browser.send("WebAuthn.setUserVerified", device | {"isUserVerified": True})
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#outcome")).to_contain_text("done with A1")
    assert (proofs_of(registry, id), shop.effects) == (["passkey"], ["A1"])


def test_a_mailed_link_decides_nothing_and_a_mailed_code_approves(registry, shop, mailbox, serve, browse):
    port = free_port()
    serve(registry, port=port, public_url=f"http://localhost:{port}", notifications={"to": [mailbox.address]})
    id = shop.ask("pay")
    link = re.search(r"http\S+", eventually(lambda: mailbox)[0].text)[0]
    page = browse(link)
    page.fill("[name=name]", enrol(registry, "ann", "approver", contact=mailbox.address))
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator(".me")).to_contain_text("ann")
    assert page.url == link
    assert registry.approvals.get(id).status == "pending"

    page.get_by_role("button", name="Send a code").click()
    expect(page.get_by_text("A code is on its way")).to_be_visible()
    prove(page, "One-time code", re.search(r"\b\d{6}\b", mailbox[1].text)[0])
    expect(page.locator("#outcome")).to_contain_text("done with A1")
    assert (proofs_of(registry, id), shop.effects) == (["code"], ["A1"])


def test_a_code_comes_through_a_gateway(registry, shop, receiver, server, browse):
    enrol(registry, "李明", "approver", contact=receiver.address)
    page = browse(f"{server.url}/approvals/{shop.ask('pay')}", "李明", locale="zh-CN")
    page.get_by_role("button", name="发送验证码").click()
    expect(page.get_by_text("验证码已发送")).to_be_visible()
    message = receiver.posts[0].json["message"]
    assert "验证码" in message
    prove(page, "一次性验证码", re.search(r"(?<![0-9a-f])\d{6}(?![0-9a-f])", message)[0], "批准")
    expect(page.locator("#timeline .is-factor-checked")).to_contain_text(re.compile("二次验证.*验证码", re.S))
    expect(page.locator("#outcome")).to_contain_text("调用已成功执行")


def test_an_outside_system_hears_by_webhook_and_its_decision_shows(registry, shop, receiver, serve, browse):
    secret = base64.b64encode(b"0123456789abcdef" * 2).decode()
    server = serve(registry, notifications={"webhook_url": receiver.url, "webhook_secret": secret})
    id = shop.ask()
    page = browse(f"{server.url}/approvals/{id}", enrol(registry, "ann", "approver"))
    post = eventually(lambda: receiver.posts)[0]
    assert id in str(Webhook(secret).verify(post.body, post.headers))

    server.client("approver", name="workflow").post(f"/v1/approvals/{id}/approve", json={}).raise_for_status()
    expect(page.locator("#outcome")).to_contain_text("done with A1")
    expect(page.locator("#timeline")).to_contain_text("key:workflow")
    assert shop.effects == ["A1"]
