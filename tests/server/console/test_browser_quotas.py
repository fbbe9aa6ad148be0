"""In Chromium: warnings before an approval, refused changes, and finding what is left of a quota."""

from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from playwright.sync_api import expect
from pydantic import AfterValidator, Field

from tests.server.console.insides import spending
from tests.server.console.people import READERS, enrol, press, text_of
from tests.server.insides import keys_of
from toolcrib import Policy, Principal, Quota, Require

BOB = Principal("bob", ["approver"])


@pytest.fixture
def policy():
    return Policy(
        require=[Require(tool="refund", that="args.amount != 13")],
        quotas=[
            Quota(tool="refund", sum="amount", at_most=100, per="everyone", name="daily"),
            Quota(tool="tip", sum="amount", at_most=10, per="caller", name="tips"),
            Quota(tool="tip", sum="amount", at_most="size(args.order) * 2", per="args.order", name="order"),
        ],
    )


@pytest.fixture
def shop(registry):
    """`ask` leaves a refund waiting, and `checked` lists the runs of its validator."""
    checked = []

    def check(order):
        checked.append(order)
        if order == "closed":
            raise ValueError("订单已关闭")
        return order

    @registry.tool(risk="high", editable=["order", "amount", "fee", "lines", "flag"])
    def refund(
        order: Annotated[str, AfterValidator(check)],
        amount: Annotated[float, Field(le=500)],
        fee: Annotated[Decimal, Field(gt=0)] = Decimal(1),
        lines: list[Literal["a", "b"]] = [],  # noqa: B006
        flag: int | bool = 1,
    ):
        return f"paid {amount:g}"

    registry.register(lambda order, amount: None, name="tip")

    def ask(amount, order="A1", tenant=None):
        caller = Principal("agent", tenant=tenant)
        return registry.execute("refund", {"order": order, "amount": amount}, principal=caller).id

    def pay(id):
        registry.approvals.approve(id, by=BOB)
        assert registry.wait(id, 15).status == "ok"

    return SimpleNamespace(ask=ask, pay=pay, checked=checked)


@pytest.fixture
def console(registry, server, browse):
    def open_page(path, language="en"):
        return browse(server.url + path, enrol(registry, "ann", "approver", "admin"), **READERS[language])

    return open_page


def test_a_disabled_tool_is_warned_of_before_and_after_approval(registry, shop, console):
    id = shop.ask(10)
    registry.disable("refund")
    page, state = console("/approvals", "zh"), "已停用"
    expect(page.locator(".warnings")).to_contain_text(state)
    page.locator(".primary").click()
    expect(page.locator(".outcome")).to_contain_text("尚未执行")
    page.locator("[data-item]").click()
    expect(page.locator("#outcome")).to_be_visible()
    expect(page.locator(".warnings")).to_contain_text(state)
    expect(page.locator("main")).not_to_contain_text("等待人工")
    registry.enable("refund")
    expect(page.locator("#outcome")).to_contain_text("paid 10")
    expect(page.locator(".warnings p")).to_have_count(0)
    assert registry.result(id).status == "ok"


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda registry: registry.suspend(principal="key:bot"), "suspended for the caller key:bot"),
        (lambda registry: keys_of(registry).revoke("bot"), "would now be refused"),
    ],
    ids=["suspended", "revoked"],
)
def test_a_caller_who_has_been_stopped_is_warned_of(registry, shop, console, change, warning):
    keys_of(registry).create("bot")
    registry.execute("refund", {"order": "A1", "amount": 1}, principal=Principal("key:bot"))
    page = console("/approvals")
    change(registry)
    page.reload()
    expect(page.locator(".warnings")).to_contain_text(warning)


def test_a_quota_that_a_colleague_has_used_is_warned_of_with_its_figures(shop, console):
    id, others = shop.ask(60), [shop.ask(70), shop.ask(5)]
    page = console("/approvals")
    card, left = page.locator(f"#request-{id}"), "has {} left of 100"
    shop.pay(others[0])
    expect(card.locator(".news")).to_contain_text(left.format(30))
    expect(card.locator(".primary")).to_be_disabled()
    card.locator(".news button").click()
    shop.pay(others[1])
    expect(card.locator(".warnings")).to_contain_text(left.format(25))
    card.locator(".primary").click()
    expect(card.locator(".outcome .is-rate_limited")).to_be_visible()
    card.locator("[data-item]").click()
    expect(page.locator("#outcome .verdict")).to_contain_text("A quota had too little left")


def test_an_approval_sent_before_the_warning_came_is_not_recorded(registry, shop, console):
    id, other = shop.ask(60), shop.ask(70)
    page = console(f"/approvals/{id}")
    page.route(
        "**/*", lambda route: route.abort() if "x-live" in route.request.headers else route.continue_()
    )
    shop.pay(other)
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("not recorded")
    expect(page.locator(".warnings")).to_contain_text("has 30 left of 100")
    assert registry.approvals.get(id).status == "pending"


def test_a_live_page_has_current_figures_and_runs_no_validator(shop, visitor):
    id, other, ann = shop.ask(60, "watched"), shop.ask(20), visitor("ann", "approver")
    ann.get("/approvals")
    shop.pay(other)
    shop.checked.clear()
    for path in ("/approvals", f"/approvals/{id}"):
        page = text_of(ann.get(path, headers={"x-live": "1"}))
    assert "Spent 20 Left 80" in page
    assert shop.checked == []


def test_a_tenant_is_warned_of_a_shared_quota_without_its_figures(shop, visitor):
    shop.ask(60, tenant="a")
    shop.pay(shop.ask(77, tenant="b"))
    page = visitor("ann", "approver", tenant="a").read("/approvals")
    assert "has too little left" in page
    assert "daily" not in page


def test_an_open_breaker_and_a_validator_that_now_refuses_are_warned_of(registry, shop, visitor):
    is_allowed = True

    def check(order):
        if not is_allowed:
            raise ValueError("closed")
        return order

    @registry.tool(risk="high")
    def wire(order: Annotated[str, AfterValidator(check)]):
        raise RuntimeError

    ids = [registry.execute("wire", {"order": str(number)}).id for number in range(6)]
    ann = visitor("ann", "approver")
    for id in ids[:5]:
        registry.approvals.approve(id, by=BOB)
        registry.wait(id, 15)
    assert "Breaker open" in ann.read("/approvals")
    is_allowed = False
    assert "no longer accepts" in ann.read("/approvals")


def test_a_refused_change_is_explained_in_chinese(shop, console):
    page = console(f"/approvals/{shop.ask(10)}?edit=1", "zh")
    page.locator("#edit").get_by_label("amount").fill("501")
    press(page, "审核变更")
    expect(page.get_by_role("alert")).to_have_text("修改没有生效：amount 不能大于 500。")


def test_each_kind_of_refused_change_has_words_for_a_person(shop, visitor):
    id, ann = shop.ask(10), visitor("ann", "approver")
    for name, typed, *said in [
        ("amount", "很多", "amount must be a number", "amount 必须是数字"),
        ("amount", "13", "The policy does not allow", "策略不允许"),
        ("fee", "lots", "fee must be a number", "fee 必须是数字"),
        ("fee", "0.00", "fee must be more than 0.", "fee 必须大于 0。"),
        ("lines", '["a", "c"]', 'lines[1] must be one of "a", "b"', 'lines[1] 必须是以下之一："a", "b"'),
        ("order", "closed", "order: 订单已关闭", "order：订单已关闭"),
    ]:
        for language, words in zip(READERS, said, strict=True):
            ann.http.headers["accept-language"] = language
            page = text_of(ann.post(f"/approvals/{id}/edit", **{f"argument-{name.encode().hex()}": typed}))
            assert words in page
            assert "call again" not in page


@pytest.mark.parametrize(("typed", "is_reviewed"), [("10.0", True), ('"10"', False)])
def test_a_number_that_is_only_spelt_otherwise_is_approved(registry, shop, console, typed, is_reviewed):
    id = shop.ask(10)
    page = console(f"/approvals/{id}?edit=1")
    page.locator("#edit").get_by_label("amount").fill(typed)
    if is_reviewed:
        with page.expect_navigation():
            press(page, "Review the change")
    press(page, "Approve")
    expect(page.locator("#outcome")).to_contain_text("paid 10")
    assert registry.approvals.get(id).revision == 0


def test_true_in_place_of_one_is_a_change(registry, shop):
    assert registry.approvals.approve(shop.ask(10), by=BOB, arguments={"flag": True}).revision == 1


class TestOnBothStores:
    @pytest.fixture
    def location(self, store):
        return store

    def test_the_spent_come_first_and_any_other_is_found(self, registry, shop, console, monkeypatch):
        for number in range(17):
            order, amount = {0: ("large", 10), 1: ("B", 2)}.get(number, (f"order-{number}", number / 2))
            caller = Principal(f"bot{number}", tenant="甲")
            assert (
                registry.execute("tip", {"order": order, "amount": amount}, principal=caller).status == "ok"
            )
        page = console("/policy", "zh")
        callers, orders = (page.locator(f"#entry-{name} .balances li") for name in ("tips", "order"))
        expect(callers.first).to_contain_text("bot0")
        expect(orders.nth(1)).to_contain_text('"B"')
        expect(orders.nth(1)).to_contain_text("剩余 0")

        def search(text):
            page.get_by_role("searchbox").fill(text)
            with page.expect_navigation():
                page.keyboard.press("Enter")

        search("OT2")
        expect(callers).to_contain_text(["剩余 9"])
        expect(callers).to_have_count(1)
        monkeypatch.setattr(spending, "MOST_LISTED", 3)
        search("ORDER-3")
        expect(orders).to_contain_text(["剩余 12.5"])


def test_a_name_in_quotes_finds_only_that_holder(registry, shop, visitor):
    for name in ("bot1", "bot12"):
        registry.execute("tip", {"order": "ABC", "amount": 1}, principal=Principal(name))
    ann = visitor("ann", "admin")
    assert "bot12" in ann.get("/policy", params={"q": "bot1"}).text
    page = ann.get("/policy", params={"q": '"bot1"'}).text
    assert ">bot1<" in page and "bot12" not in page
