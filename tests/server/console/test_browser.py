"""People at work in Chromium."""

import asyncio
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.console.people import MARKUP, enrol, press
from tests.server.mcp.clients import MODERN, call_id, connected, text
from tests.server.serving import hosted
from tests.support import COMMAND, eventually
from toolcrib import Policy, Principal, Quota, ToolRegistry
from toolcrib.server import create_app


def over_mcp(server, key, tool, arguments):
    async def call():
        async with connected(f"{server.url}/mcp", MODERN, key) as client:
            return await client.call_tool(tool, arguments)

    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, call()).result()


def test_a_request_from_mcp_arrives_without_reloading_and_runs_once(registry, shop, server, browse):
    page, key = browse(server.url, enrol(registry, "ann", "approver")), server.key(name="agent")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.evaluate("window.untouched = true")

    asked = over_mcp(server, key, "refund", {"order": "A1"})
    for shown in ("refund", "key:agent", "Version 1", "High risk", "A1"):
        expect(page.locator(".request")).to_contain_text(shown)
    expect(page.locator("[data-until]")).to_have_text(re.compile(r"[345]:\d\d"))
    expect(page).to_have_title(re.compile(r"^\(1\) Approvals"))
    assert page.evaluate("window.untouched")
    assert f"/approvals/{call_id(asked)}" in text(asked)
    assert shop.effects == []

    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator(".outcome")).to_contain_text("done with A1")
    assert "done with A1" in text(over_mcp(server, key, "get_call_result", {"id": call_id(asked)}))
    assert shop.effects == ["A1"]


def test_a_reason_survives_new_arrivals_and_reaches_the_model(registry, shop, server, browse):
    id = shop.ask()
    page = browse(server.url, enrol(registry, "李明", "approver"), locale="zh-CN")
    page.get_by_placeholder("驳回理由").fill("超过七天")
    shop.ask(order="B2")
    expect(page.locator(".request")).to_have_count(2)
    page.keyboard.press("Enter")

    expect(page.locator(".outcome").first).to_contain_text("审批人驳回了这次调用。理由：超过七天")
    assert registry.result(id).status == "denied"
    assert "超过七天" in registry.result(id).text
    assert shop.effects == []


def test_an_expired_request_loses_its_buttons(serve, browse):
    effects = []
    with ToolRegistry(policy=Policy(expires_seconds=2)) as registry:
        registry.register(lambda: effects.append(1), name="refund", risk="high")
        page = browse(serve(registry).url, enrol(registry, "ann", "approver"))
        id = registry.execute("refund").id
        page.goto(f"{page.url}/{id}")
        expect(page.locator(".request")).to_contain_text("Expired")
        expect(page.locator("#outcome")).to_contain_text("The approval expired")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert effects == []


def test_of_two_approvers_at_once_one_decides(registry, shop, server, browse):
    id = shop.ask()
    url = f"{server.url}/approvals/{id}"
    pages = [browse(url, enrol(registry, name, "approver")) for name in ("ann", "bob")]
    held = []
    for page in pages:  # Both have pressed before the server hears either.
        page.route("**/approve", lambda route: held.append(route))
        page.get_by_role("button", name="Approve").click(no_wait_after=True)
    eventually(lambda: pages[0].context.cookies() and len(held) == 2)
    for route in held:
        route.continue_()

    for page in pages:
        expect(page.locator("#outcome")).to_contain_text("done with A1")
    told = [each for page in pages for each in page.get_by_role("alert").all_inner_texts()]
    assert told == ["Your decision was not recorded: it is already approved."]
    assert len(registry.approvals.get(id).decisions) == 1
    assert shop.effects == ["A1"]


def test_a_call_that_needs_two_people_waits_for_the_second(registry, shop, server, browse):
    shop.ask("wipe")
    ann, bob = (browse(server.url, enrol(registry, name, "approver")) for name in ("ann", "bob"))
    press(ann, "Approve")
    expect(ann.locator(".request")).to_contain_text("Your approval is recorded")
    expect(bob.locator(".request")).to_contain_text("1 of 2 approvals")
    assert shop.effects == []
    press(bob, "Approve")
    expect(ann.locator(".outcome")).to_contain_text("done with A1")
    assert shop.effects == ["A1"]


def test_rolling_back_by_keyboard_and_trying_a_call_under_a_prefix(registry, browse):
    def old(name: str):
        """Greet someone."""
        return f"hello {name}"

    def new(name: str, title: str):
        """Greet someone by title."""

    registry.register(old, name="greet")
    registry.register(new, name="greet", version="2")
    with hosted(Starlette(routes=[Mount("/ops/crib", create_app(registry))])) as url:
        page = browse(f"{url}/ops/crib/", enrol(registry, "ann", "admin"))
        page.keyboard.type("gt")
        page.wait_for_url("**/ops/crib/tools")
        page.keyboard.type("/title\n")
        page.wait_for_url("**q=title**")
        page.keyboard.type("j\n")
        page.get_by_role("link", name="Versions").click()
        expect(page.locator("#comparison")).to_contain_text(re.compile(r"Breaks callers\s+parameters.title"))
        press(page, "Roll back to version 1")
        press(page, "Confirm")
        expect(page.locator(".heading")).to_contain_text("Pinned to version 1")

        page.get_by_role("link", name="Try a call").click()
        page.get_by_label("name").fill("Bob")
        press(page, "Call")
        expect(page.locator("#outcome")).to_contain_text("hello Bob")
        assert {cookie["path"] for cookie in page.context.cookies()} == {"/ops/crib"}
    assert registry.audit.events(tool="greet", call_id="")[-1].actor == "user:ann"


@pytest.mark.parametrize("policy", [Policy(quotas=[Quota(name=MARKUP, at_most=9, per="conversation")])])
def test_markup_stays_text_and_every_page_fits_a_phone(registry, server, browse):
    def handler(**arguments):
        return f"{MARKUP}\u202e"

    name, long = f"a/{MARKUP}", "x" * 300
    properties = {MARKUP: {"type": "string", "description": MARKUP}, "pick": {"enum": [MARKUP]}}
    for version in ("1", MARKUP):
        definition = {
            "name": name,
            "description": MARKUP + version + long,
            "parameters": {"properties": properties},
        }
        options = {"group": MARKUP, "risk": "high", "approval_note": str, "editable": [MARKUP]}
        registry.register(definition, handler, version=version, **options)
    caller, boss = Principal(MARKUP, tenant=MARKUP), Principal(MARKUP * 2, ["approver"])
    chat = registry.conversation(MARKUP, principal=caller)
    ran, refused, waits = (chat.execute(name, {MARKUP: f"{MARKUP}{long}\u200b{n}"}).id for n in range(3))
    registry.approvals.approve(ran, by=boss, arguments={MARKUP: MARKUP})
    registry.approvals.reject(refused, by=boss, reason=MARKUP)
    assert registry.wait(ran, 15).status == "ok"

    page = browse(
        server.url,
        enrol(registry, "ann", "admin", "approver", MARKUP),
        viewport={"width": 360, "height": 740},
    )
    home = page.url.removesuffix("/approvals")
    page.goto(f"{home}/tools")
    tool = page.locator("[data-item]").get_attribute("href")
    paths = [
        *(f"/{section}/{id}" for section in ("approvals", "activity") for id in (ran, refused, waits)),
        *("/approvals", "/tools", tool, f"{tool}?tab=versions", f"{tool}?tab=try"),
        *(f"/activity/{ran}/conversation", "/policy"),
        *("/activity", "/overview", "/people", "/people/ann", "/account"),
    ]
    for path in paths:
        page.goto(home + path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.evaluate(_FAULTS) == [], path
    page.goto(f"{home}/approvals/{ran}")
    assert {"\\u{200B}", "\\u{202E}"} <= set(page.locator("mark").all_inner_texts())


_FAULTS = """() => [
    document.querySelector("body script, main img, [onerror]") && "markup",
    // A field holds the true value, which is spelt out above it.
    /[\\u200b\\u202e]/.test(
        [...document.querySelectorAll(":not(textarea)")].flatMap((each) => [...each.childNodes])
            .map((each) => each.nodeValue)
    ) && "a hidden character",
    document.documentElement.scrollWidth > innerWidth && "too wide",
].filter(Boolean)"""


def test_arguments_are_drawn_in_their_order_with_their_spacing(registry, server, browse):
    registry.register(lambda command, data: None, name="run", risk="high")
    deep = {"a": {"b": {"c": {"d": {"e": {"f": "pay א 333 444 ב"}}}}}}
    registry.execute("run", {"command": f"א 111 222 ב\n555{' ' * 2000}666", "data": deep})
    page = browse(server.url, enrol(registry, "ann", "approver"))

    at = {mark: page.evaluate(_PLACE, str(mark)) for mark in range(111, 777, 111)}
    assert at[111]["x"] < at[222]["x"]
    assert at[333]["x"] < at[444]["x"]
    assert at[666]["y"] - at[555]["y"] > 5 * at[555]["height"]
    # One deep value does not bury the others in a block of JSON, and a line break is no mere wrap.
    assert page.locator(".arguments dt").all_inner_texts() == ["command", "data"]
    expect(page.locator(".arguments .break")).to_have_count(1)


_PLACE = """(text) => {
    const nodes = document.createTreeWalker(document.querySelector(".arguments"), NodeFilter.SHOW_TEXT);
    while (nodes.nextNode() && !nodes.currentNode.data.includes(text));
    const [range, start] = [new Range(), nodes.currentNode.data.indexOf(text)];
    range.setStart(nodes.currentNode, start);
    range.setEnd(nodes.currentNode, start + 1);
    return range.getBoundingClientRect().toJSON();
}"""


def test_the_demo_opens_on_a_refund_and_can_speak_only_chinese(browse, tmp_path):
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        subprocess.Popen([*COMMAND, "demo", "--web", "--lang", "zh"], stdout=file, stderr=file) as demo,
    ):
        try:
            eventually(lambda: b"Ctrl-C" in log.read_bytes(), 120)
            [line] = [line for line in log.read_text("utf-8").splitlines() if not re.search("[一-鿿]", line)]
            link = re.fullmatch(r" +(http://localhost:\d+/welcome/\S+)", line)[1]
            page = browse(link)
            expect(page.locator(".request")).to_contain_text("apply_refund")
            press(page, "Approve")
            expect(page.locator(".outcome")).to_contain_text("Succeeded")
            expect(browse(link).get_by_role("alert")).to_contain_text("has been used")
        finally:
            demo.terminate()
    assert demo.returncode == 0
