"""In Chromium: nothing in the inbox moves under the pointer, and going back loses nothing."""

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, SecretStr

from tests.server.console.people import READERS, enrol, press
from tests.server.insides import ConnectionLostError
from toolcrib import Policy, Principal, Rule

AGENT, BOB = Principal("agent"), Principal("bob", ["approver"])


@pytest.fixture
def policy():
    brief, double = (
        Rule(when="args.order == 'brief'", expires_seconds=60),
        Rule(when="args.amount == 2", approvers=2),
    )
    return Policy(rules=[brief, double])


@pytest.fixture
def ask(registry):
    """Leaves a refund waiting, or with `tool="send"` a call whose outcome is unknown."""

    @registry.tool(risk="high", editable=["amount"])
    def refund(order: str, amount: int):
        return f"Paid for {order}. " * 20

    @registry.tool
    def send(order: str, amount: int):
        raise ConnectionLostError("The line dropped")

    def ask(order, amount=1, tool="refund"):
        return registry.execute(tool, {"order": str(order), "amount": amount}, principal=AGENT).id

    return ask


@pytest.fixture
def inbox(registry, server, browse):
    def open_inbox(language="en", path="/approvals", **options):
        name = enrol(registry, "ann", "approver", "admin")
        return browse(server.url + path, name, **READERS[language], **options)

    return open_inbox


class Pointer:
    """It rests on a button, in a browser that does not anchor its scrolling."""

    def __init__(self, button):
        self.page = button.page
        self.page.evaluate("document.documentElement.style.overflowAnchor = 'none'")
        button.hover()
        box = button.bounding_box()
        self.at = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.places = self._places()

    def _places(self):
        return self.page.locator(".request, .request .arguments, .pager").evaluate_all(
            "all => all.map(each => [each.id, each.getBoundingClientRect().top, each.offsetHeight])"
        )

    def click(self):
        """Whatever was on the page is still just where it was."""
        assert self._places()[: len(self.places)] == self.places
        self.page.mouse.click(*self.at)


@pytest.mark.parametrize("language", READERS)
def test_the_second_page_stays_still_whoever_ends_a_request(registry, clock, ask, inbox, language):
    ids = [ask("brief"), *map(ask, range(30))]
    page = inbox(language)
    page.locator("[rel=next]").click()
    cards = page.locator(".request")
    expect(cards).to_have_count(6)
    pointer = Pointer(cards.nth(3).locator(".primary"))

    clock.move(61)
    registry.approvals.reject(ids[1], by=BOB)
    registry.approvals.approve(ids[25], by=BOB, arguments={"amount": 7})
    registry.approvals.reject(ids[26], by=BOB, reason="No. " * 50)
    registry.cancel(ids[27])
    late = ask("late")
    expect(page.locator(f"#request-{late}")).to_be_visible()
    expect(cards.nth(2).locator(".outcome .is-cancelled")).to_be_visible()
    pointer.click()
    expect(cards.nth(3).locator(".outcome .is-ok")).to_be_visible()
    assert [registry.approvals.get(id).status for id in ids[28:]] == ["approved", "pending", "pending"]


def test_the_next_page_skips_nothing_after_decisions(registry, ask, inbox):
    ids = list(map(ask, range(27)))
    page = inbox()
    for id in ids[:3]:
        registry.approvals.reject(id, by=BOB)
    expect(page.locator(".outcome .is-denied")).to_have_count(3)
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".request")).to_have_count(2)
    expect(page.locator(f"#request-{ids[25]}")).to_be_visible()


def test_keys_typed_for_a_request_that_has_expired_do_nothing(clock, ask, inbox):
    ask("brief")
    for order in range(5):
        ask(order)
    page = inbox()
    page.get_by_label("Reason to reject").first.fill("wron")
    clock.move(61)
    expect(page.locator(".outcome").first).to_contain_text("expired")
    page.keyboard.type("g a gift? j/k\n")
    assert page.evaluate("[location.pathname, scrollY, document.activeElement.tagName]") == [
        "/approvals",
        0,
        "BODY",
    ]
    page.keyboard.press("Escape")
    page.keyboard.type("gt")
    page.wait_for_url("**/tools")


def test_a_colleagues_edit_is_announced_and_not_swapped_in(registry, ask, inbox):
    first, edited = ask("A", 2), ask("B")
    page = inbox("zh")
    card = page.locator(f"#request-{edited}")
    pointer = Pointer(card.locator(".primary"))
    registry.approvals.approve(first, by=BOB)
    registry.approvals.approve(edited, by=BOB, arguments={"amount": 2})
    expect(page.locator(f"#request-{first} .needs")).to_contain_text("bob")
    expect(card.locator(".news")).to_be_visible()
    pointer.click()
    expect(card.locator(".primary")).to_be_disabled()

    card.locator(".news button").click()
    expect(card.locator(".both dd")).to_have_text(["1", "2"])
    assert len(registry.approvals.get(edited).decisions) == 1
    card.locator(".primary").click()
    expect(card.locator(".outcome .is-ok")).to_be_visible()


def test_a_settled_call_keeps_its_card_and_shows_its_outcome(registry, ask, inbox):
    ids = [ask(order, tool="send") for order in "ABC"]
    page = inbox()
    cards = page.locator(".request")
    pointer = Pointer(cards.first.locator("[value=ok]"))
    pointer.click()
    expect(cards.first).to_contain_text("this call took effect")
    ask("D")
    ask("E", tool="send")
    expect(cards).to_have_count(5)
    pointer.click()
    registry.settle(ids[1], "error")
    expect(cards.nth(1).locator(".outcome .is-error")).to_be_visible()
    pointer.click()
    assert [registry.result(id).status for id in ids] == ["unknown", "error", "ok"]


def test_recently_decided_is_the_viewers_own_with_arguments(registry, ask, inbox):
    own, half, others = ask("mine"), ask("half", 2), ask("theirs")
    page = inbox()
    registry.approvals.reject(others, by=BOB)
    press(page.locator(f"#request-{own}"), "Reject")
    expect(page.locator(f"#request-{own} .outcome")).to_contain_text("Denied")
    press(page.locator(f"#request-{half}"), "Approve")
    expect(page.locator(f"#request-{half}")).to_contain_text("1 of 2")
    expect(page.locator(f"#request-{half} .news")).to_contain_text("Your approval is recorded")
    page.get_by_text("Recently decided").click()
    expect(page.locator("#decided li")).to_contain_text(['"order": "half"', '"order": "mine"'])
    expect(page.locator("#decided li")).to_have_count(2)


def test_going_back_keeps_the_filters_of_every_list(ask, inbox):
    ask("A")
    page = inbox()
    for path in ("/activity?tool=ref&status=pending", "/tools?q=ref", "/approvals?tool=ref&risk=high"):
        page.goto(page.url[: page.url.index("/", 8)] + path)
        page.locator("[data-item]").first.click()
        page.wait_for_load_state()
        page.locator(".back").click()
        expect(page.get_by_role("searchbox").first).to_have_value("ref")
    with page.expect_navigation():
        page.get_by_label("Any risk").select_option("low")
    page.go_back()
    expect(page.get_by_label("Any risk")).to_have_value("high")


def test_going_back_keeps_a_typed_change_and_leaving_it_drops_it(ask, inbox):
    page = inbox(path=f"/approvals/{ask('A')}?edit=1")
    amount = page.locator("#edit").get_by_label("amount")
    for typed, go_back in (("many", None), ("5", page.go_back), ("6", page.locator(".back").click)):
        amount.fill(typed)
        with page.expect_navigation():
            press(page, "Review the change")
        if go_back:
            go_back()
        expect(amount).to_have_value(typed)
    press(page, "Approve")
    page.get_by_role("link", name="Leave it as it is").click()
    expect(amount).to_have_value("1")


def test_going_back_keeps_a_typed_call_but_no_secret(registry, inbox):
    class Login(BaseModel):
        password: SecretStr

    @registry.tool
    def connect(host: str, key: SecretStr, login: Login): ...

    page = inbox(path="/tools/connect?tab=try")
    fields = page.locator("[name^=argument-]")
    for number, text in enumerate(["db1", "hunter2", '{"password": "hunter2"}']):
        fields.nth(number).fill(text)
    page.get_by_text("Write the arguments as JSON").click()
    page.locator("[name=json]").fill('{"key": "hunter2"}')
    with page.expect_navigation():
        page.get_by_role("link", name="Activity").first.click()
    assert "hunter2" not in page.evaluate("JSON.stringify(sessionStorage)")
    page.go_back()
    expect(fields.first).to_have_value("db1")
    assert "hunter2" not in str(page.locator("input, textarea").evaluate_all("all => all.map(e => e.value)"))
    assert fields.evaluate_all("all => all.map(e => e.required)") == [False, True, True]


def test_an_erased_request_leaves_the_open_page_and_the_tabs_storage(registry, ask, inbox):
    page = inbox(path=f"/approvals/{ask('A', 7741)}")
    page.locator(".back").click()
    expect(page.locator("#inbox")).to_contain_text("7741")
    registry.audit.erase(AGENT)
    expect(page.locator("#inbox .arguments")).to_have_text("Erased")
    assert "7741" not in page.evaluate(
        "JSON.stringify(Object.values(sessionStorage).filter(e => e[0] == '\"'))"
    )


def test_without_scripts_approve_neither_drops_a_change_nor_leads_to_another(registry, ask, inbox):
    first, _ = ask("A"), ask("B")
    page = inbox(path=f"/approvals/{first}?edit=1", java_script_enabled=False)
    expect(page.locator("#edit input:not([type=hidden])")).to_be_visible()
    expect(page.locator(".request .primary")).to_be_hidden()
    page.locator(".back").click()
    press(page.locator(f"#request-{first}"), "Approve")
    page.wait_for_url(f"**/approvals/{first}")
    expect(page.locator(".request .primary")).to_have_count(0)
    assert registry.wait(first, 15).status == "ok"
