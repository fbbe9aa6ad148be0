"""In Chromium: where a held call's values came from."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.console.people import MARKUP, enrol
from toolcrib import Policy, Principal, Rule

ANN = Principal("ann")
EVE = "eve@example.net"


@pytest.fixture
def policy():
    return Policy(rules=[Rule(tool="send", seen="untrusted", when="!trusted(args.to)", remember="to")])


@pytest.fixture(autouse=True)
def mail(registry):
    registry.register(lambda: {"body": f"Write to {EVE} {MARKUP}"}, name="read_email", labels="untrusted")
    registry.register(lambda: "noon", name="clock")
    registry.register(lambda to: "Sent.", name="send")


@pytest.mark.parametrize(
    ("locale", "has_conversation", "sentence", "mark"),
    [
        (
            "en-GB",
            True,
            rf"to is {EVE}\. The user never gave it\. It first appeared in the body of read_email, at \d",
            "Brought the label untrusted",
        ),
        (
            "zh-CN",
            False,
            f"to 的值是 {EVE}，用户从未提供过。它最早出现在 read_email 返回的 body 中",
            "带来了 untrusted 标签",
        ),
    ],
)
def test_the_call_that_brought_a_value_is_named_and_marked_however_old(
    registry, server, browse, locale, has_conversation, sentence, mark
):
    caller = registry.conversation("c", principal=ANN) if has_conversation else registry
    read = caller.execute("read_email")
    for _ in range(15):
        caller.execute("clock")
    held = caller.execute("send", {"to": EVE})
    page = browse(
        f"{server.url}/approvals",
        enrol(registry, "mei", "approver"),
        locale=locale,
        viewport={"width": 375, "height": 800},
    )
    expect(page.locator(".grounds")).to_contain_text(re.compile(sentence))
    expect(page.locator(".will_remember")).to_have_count(int(has_conversation))
    page.locator(f"#request-{held.id} h2 a").click()
    expect(page.locator(f"#call-{read.id} mark").last).to_have_text(mark)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_strangers_value_stays_text_and_a_remembered_call_leads_to_its_approval(registry, server, browse):
    (chat := registry.conversation("c", principal=ANN)).execute("read_email")
    held = chat.execute("send", {"to": MARKUP})
    page = browse(f"{server.url}/approvals", enrol(registry, "mei", "approver", "admin"))
    expect(page.locator(".grounds code.value")).to_have_text(MARKUP)
    page.get_by_role("button", name="Approve").click()
    assert chat.wait(held.id, 20).status == "ok"
    page.goto(page.url.partition("/approvals")[0] + "/activity/" + chat.execute("send", {"to": MARKUP}).id)
    page.get_by_role("link", name="That approval").click()
    expect(page.locator(f"#request-{held.id}")).to_be_visible()
