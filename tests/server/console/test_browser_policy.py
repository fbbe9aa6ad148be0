"""In Chromium: why a call is held, changing it, its conversation, and the policy in force."""

import re
from decimal import Decimal
from types import SimpleNamespace
from typing import Literal

import pytest
from playwright.sync_api import expect

from tests.server.console.people import MARKUP, enrol, press
from tests.support import eventually
from toolcrib import Policy, Principal, Quota, Require, Rule, ToolRegistry

BOB = Principal("bob", ["approver"])
AGENT = Principal("agent", tenant="甲")
POLICY = Policy(
    require=[
        Require(tool="refund", that="args.amount <= 20", enforce=False, name="小额"),
        Require(tool="refund", that="args.amount != 13", message="Not thirteen."),
    ],
    quotas=[
        Quota(tool="refund", sum="amount", at_most=100, per="conversation", name="chat"),
        Quota(
            tool="refund",
            sum="amount",
            per="args.order",
            after="look",
            same="order",
            at_most="earlier.result.total",
            name="order",
        ),
        Quota(tool="look", at_most=50, window="1 day", per="everyone", name="reads"),
    ],
    rules=[
        Rule(tool="refund", when="args.amount > 50", approvers=2, name="large"),
        Rule(tool="refund", when="args.order == 'V'", second_factor=True, name="vip"),
    ],
)


@pytest.fixture
def policy():
    return POLICY


@pytest.fixture
def shop(registry):
    """`ask` reads an order and leaves its refund waiting."""
    paid = []

    @registry.tool
    def look(order: str):
        return {"total": 80, "buyer": "for administrators"}

    @registry.tool(risk="high", editable=["amount", "note"])
    def refund(order: str, amount: Decimal, note: str = "by\r\nphone"):
        paid.append((str(amount), note))

    def ask(amount, order="A1", chat="工单", principal=AGENT):
        conversation = registry.conversation(chat, principal=principal)
        conversation.execute("look", {"order": order})
        return conversation.execute("refund", {"order": order, "amount": amount}).id

    def pay(*arguments, **options):
        registry.approvals.approve(id := ask(*arguments, **options), by=BOB)
        assert registry.resume(id).status in ("ok", "running")
        return registry.wait(id, 15).id

    return SimpleNamespace(ask=ask, pay=pay, paid=paid)


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def change(page, **fields):
    for name, text in fields.items():
        page.locator("#edit").get_by_label(name).fill(text)
    with page.expect_navigation():
        press(page, "Review the change")


def test_a_request_says_why_it_is_held_what_came_before_and_what_is_left(registry, shop, server, browse):
    shop.pay("10.50")
    shop.pay(5, "B2", principal=Principal("another", tenant="甲"))
    small, large = shop.ask(1), shop.ask(60)
    page = browse(server.url, enrol(registry, "ann", "approver", tenant="甲"))
    assert words(page.locator(".why")) == ["Held for its risk level", "Held by large Would be denied by 小额"]

    page.locator(f"#request-{large} [data-item]").click()
    expect(page.locator("#earlier li > div .name")).to_have_text(["look", "refund"] * 2 + ["look"])
    expect(page.locator("main")).not_to_contain_text(re.compile("B2|for administrators"))
    expected = ["Spent 10.5 Left 89.5 Limit 100 This call 60", "Spent 10.5 Left 69.5 Limit 80 This call 60"]
    assert words(page.locator("#quotas .totals")) == expected

    registry.approvals.reject(small, by=BOB)
    expect(page.locator(f"#call-{small}")).to_contain_text("Denied")
    assert words(page.locator("#quotas .totals")) == expected
    shop.pay(20)
    expect(page.locator("#quotas li").last).to_contain_text("Too little is left")


def test_an_approver_changes_an_argument_and_sees_both_forms(registry, shop, server, browse):
    id = shop.ask("40.00")
    page = browse(server.url, enrol(registry, "ann", "approver"))
    page.get_by_role("link", name="Change…").click()
    expect(page.locator("#edit label .name")).to_have_text(["amount", "note"])
    for typed, why in (("13", "Not thirteen"), ("81", "80")):
        change(page, amount=typed)
        expect(page.get_by_role("alert")).to_contain_text(why)
        expect(page.locator("#edit").get_by_label("amount")).to_have_value(typed)

    with page.expect_navigation():
        press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("80")
    page.goto(page.url + "?edit=1")
    page.locator("#edit").get_by_label("amount").fill("12.10")
    with page.expect_navigation():
        press(page, "Approve")
    assert words(page.locator(".both dd")) == ["40.00", "12.10"]
    assert registry.approvals.get(id).revision == 0
    press(page, "Approve with changes")
    expect(page.locator("#outcome")).to_contain_text("An approver changed this call")
    assert words(page.locator(".both dd")) == ["40.00", "12.10"]
    expect(page.locator("#timeline")).not_to_contain_text("repaired")
    assert shop.paid == [("12.10", "by\r\nphone")]


def test_fields_hide_nothing_and_change_only_what_was_typed(registry, server, browse):
    sent = []

    @registry.tool(risk="high", editable=["to", "body", "ref", "tags", "pin", "speed"], redact=["pin"])
    def mail(to: str, body: str, ref: str | int, tags: list[str], pin: int, speed: Literal["a", "b"] = "c"):
        sent.append((to, body, ref, tags, pin, speed))

    body, tags = "\u202eHi\0\r\n" + r"\u{200B}", ["\U000e0041", r"\u{200B}"]
    arguments = {"to": "bob\u200b", "body": body, "ref": "a\nb", "tags": tags, "pin": 1234}
    id = registry.execute("mail", arguments, principal=AGENT).id
    page = browse(f"{server.url}/approvals/{id}?edit=1", enrol(registry, "ann", "approver"))
    expect(page.locator("#edit label .name")).to_have_text(["to", "body", "ref", "tags", "speed"])
    expect(page.locator("#edit")).to_contain_text("Hidden characters are written out")
    fields = [each.input_value() for each in page.locator("#edit textarea").all()]
    assert fields[0] == r"bob\u{200B}"
    assert "".join(fields).isascii()

    page.locator("#edit textarea").first.fill("bob")
    change(page, body=fields[1] + "!")
    assert sorted(words(page.locator(".both dt"))) == ["body", "body", "to", "to"]
    press(page, "Approve with changes")
    assert eventually(lambda: sent) == [("bob", body + "!", "a\nb", tags, 1234, "c")]


def test_nobody_approves_a_form_that_they_have_not_seen(registry, shop, server, browse):
    id = shop.ask(60)
    ann, cy = (
        browse(f"{server.url}/approvals/{id}?edit=1", enrol(registry, n, "approver")) for n in ("ann", "cy")
    )
    cy.route("**/*", lambda route: route.abort() if "x-live" in route.request.headers else route.continue_())
    change(ann, amount="70", note=MARKUP)
    expect(ann.locator("#preview")).to_contain_text("needs 2 approvals")
    press(ann, "Approve with changes")
    expect(ann.locator(".needs")).to_contain_text("1 of 2")

    press(cy, "Approve")
    expect(cy.get_by_role("alert")).to_contain_text("someone has changed its arguments")
    expect(cy.locator(".both")).to_contain_text(MARKUP)
    assert shop.paid == []
    press(cy, "Approve")
    assert eventually(lambda: shop.paid) == [("70", MARKUP)]


def test_a_change_outlasts_the_sending_of_a_code_and_a_wrong_one(registry, shop, receiver, server, browse):
    id = shop.ask(30, "V")
    name = enrol(registry, "ann", "approver", contact=receiver.address)
    page = browse(f"{server.url}/approvals/{id}?edit=1", name)
    change(page, amount="3", note="")
    press(page, "Send a code")
    expect(page.get_by_role("status").last).to_contain_text("on its way")
    code = re.search(r"\b\d{6}\b", eventually(lambda: receiver.posts)[0].json["message"])[0]
    for typed in ("wrong", code):
        expect(page.locator("#preview")).to_be_visible()
        page.get_by_label("One-time code").fill(typed)
        with page.expect_navigation():
            press(page, "Approve")
    assert eventually(lambda: shop.paid) == [("3", "")]


def test_a_replica_without_the_tool_does_not_drop_the_changes(registry, location, shop, serve, visitor):
    id, ann = shop.ask(30), visitor("ann", "approver")
    with ToolRegistry(location, policy=POLICY) as bare:
        ann.http.base_url = serve(bare).url
        reply = ann.post(f"/approvals/{id}/approve", **{f"argument-{b'amount'.hex()}": "3"})
    assert (reply.status_code, registry.approvals.get(id).status) == (409, "pending")


class TestOnBothStores:
    @pytest.fixture
    def location(self, store):
        return store

    def test_from_the_policy_to_a_call_and_its_conversation(self, registry, shop, server, browse):
        shop.pay(30)
        shop.pay("2.5", "B2", principal=Principal("agent", tenant="乙"))
        shop.ask(13)
        shop.ask(25, chat="another")
        page = browse(f"{server.url}/policy", enrol(registry, "ann", "admin"))
        assert words(page.locator("#entry-小额 .totals")) == ["Would have denied 2 These calls"]
        assert words(page.locator("#entry-chat .balances li")) == [
            "Conversation 工单 Caller agent Tenant 甲 Spent 30 Left 70 Limit 100",
            "Conversation 工单 Caller agent Tenant 乙 Spent 2.5 Left 97.5 Limit 100",
        ]
        assert words(page.locator("#entry-reads .balances li")) == [
            "Everyone together Spent 4 Left 46 Limit 50"
        ]
        expect(page.locator("#entry-order .balances li")).to_contain_text(['"A1"', '"B2"'])

        page.locator("#entry-小额").get_by_role("link", name="These calls").click()
        expect(page.locator(".judged")).to_contain_text(["Would be denied by"] * 2)
        page.get_by_label("Conversation").fill("工单")
        press(page, "Filter")
        expect(page.locator("[data-item]")).to_have_count(1)
        page.locator("[data-item]").click()
        page.get_by_role("link", name="工单").click()
        steps = ["look Succeeded", "refund Succeeded", "look Succeeded", "refund Denied"]
        expect(page.locator(".steps li > div")).to_have_text(steps)
        expect(page.locator(".steps li").last).to_contain_text("Denied by require[2]")
        assert words(page.locator("#quotas .totals"))[0] == "Spent 30 Left 70 Limit 100"

        page.get_by_role("link", name="Activity").first.click()
        page.get_by_text("More filters").click()
        page.get_by_role("searchbox", name="Tenant").fill("乙")
        press(page, "Filter")
        expect(page.locator("#totals")).to_contain_text("Calls 2")
