"""In Chromium, an approver works through the inbox, and an auditor finds calls and tools."""

import json
import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import anyio
from playwright.sync_api import expect

from tests.server.console.people import enrol, press
from tests.support import free_port
from toolcrib import Principal, ToolError, ToolRegistry
from toolcrib.errors import ConnectionLostError
from toolcrib.store.records import CallRow, first_id_at

BOB = Principal("bob", ["approver"])


def test_the_inbox_is_filtered_and_keeps_its_place(registry, shop, server, browse):
    ids = [shop.ask(order=str(number)) for number in range(26)]
    wipe = shop.ask("wipe")
    page = browse(f"{server.url}/approvals?page=2", enrol(registry, "ann", "approver"))
    expect(page.locator(".request")).to_have_count(2)
    for id in ids[:2]:
        registry.approvals.reject(id, by=BOB)
    expect(page.locator(".request")).to_have_count(25)

    page.get_by_label("Tool", exact=True).fill("REF")
    page.get_by_label("Caller").fill("age")
    with page.expect_navigation():
        page.get_by_label("Any risk").select_option("high")
    expect(page.locator(".request")).to_have_count(24)
    last = page.locator(f"#request-{ids[-1]}")
    last.get_by_role("link").click()
    press(page, "Approve")
    expect(page.locator("#outcome")).to_be_visible()
    page.wait_for_load_state()
    page.locator(".back").click()
    expect(last).to_be_in_viewport()
    expect(page.locator(f"#request-{wipe}")).to_have_count(0)
    page.get_by_label("Any risk").select_option("low")
    expect(page.get_by_role("link", name="Show all 24")).to_be_visible()


def test_a_reason_survives_another_persons_approval(registry, shop, server, browse):
    id = shop.ask("wipe")
    page = browse(server.url, enrol(registry, "ann", "approver"))
    page.get_by_label("Reason to reject").fill("too ")
    registry.approvals.approve(id, by=BOB)
    expect(page.locator(".request")).to_contain_text("1 of 2 approvals")
    page.keyboard.type("late\n")
    expect(page.locator(".outcome")).to_contain_text("too late")


def test_unknown_calls_have_a_badge_until_they_are_settled(registry, server, browse):
    def send():
        raise ConnectionLostError("The line dropped")

    registry.register(send)
    first, second = (registry.execute("send").id for _ in range(2))
    page = browse(f"{server.url}/approvals", enrol(registry, "ann", "admin"))
    expect(page.locator("#unsettled")).to_have_text("2")
    expect(page.get_by_text("Nothing is waiting")).to_have_count(0)
    press(page.locator(f"#unknown-{first}"), "It did not take effect")
    expect(page.locator(".request")).to_have_count(1)
    assert registry.result(first).status == "error"

    page.locator(".request a").click()
    page.wait_for_url(f"**/{second}")
    registry.settle(second, "ok")
    expect(page.locator(".settle")).to_have_count(0)
    expect(page.locator("#unsettled")).to_be_hidden()


def test_what_a_caller_did_today_and_what_the_overview_counts(registry, server, browse):
    def check(how: str):
        if how == "error":
            raise ToolError("The order is closed.")
        if how == "denied":
            raise PermissionError("Not yours.")

    async def stall():
        await anyio.sleep(30)

    registry.register(check)
    registry.register(stall, name="check_all", timeout_seconds=0.01, idempotent=True)
    # A zone in which it is now about noon, so that the day does not end during the test.
    zone = f"Etc/GMT{time.gmtime().tm_hour - 12:+}"
    midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0)
    ids = [first_id_at(midnight + timedelta(minutes=step)) + "0" * 12 for step in (-1, 1)]
    rows = [CallRow(id, "check", "1", "low", "user:ann", "ok", 1, *[""] * 6) for id in ids]
    registry._runtime.store.database.upsert("toolcrib_calls", CallRow._fields, rows)
    ann = Principal("user:ann")
    for how in ("error", "denied"):
        registry.execute("check", {"how": how}, principal=ann)
    assert registry.execute("check_all", principal=ann).status == "timeout"
    registry.execute("check", {"how": "ok"}, principal=BOB)

    url = f"{server.url}/activity?tool=chec&principal=ann&span=today"
    page = browse(url, enrol(registry, "root", "admin"), timezone_id=zone)
    expect(page.locator("#totals > *")).to_have_text(["Calls 4", "Succeeded 1", "Failed 2", "Refused 1"])
    expect(page.locator(".cause")).to_contain_text(["0.01", "Not yours.", "The order is closed."])
    registry.execute("check", {"how": "ok"}, principal=ann)
    page.get_by_role("link", name="Show newer calls").click()
    expect(page.locator("#totals")).to_contain_text("Calls 5")

    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#calls")).to_have_text("7")

    def listed(selector):
        links = page.locator(selector).evaluate_all(
            "all => all.map(a => new URL(a.getAttribute('href'), location).href)"
        )
        return [page.request.get(link).text().count("data-item") for link in links]

    assert listed("#tiles a") == [7, 2, 1, 6]
    assert listed("#rankings a") == [6, 1, 1, 1]
    bars = (
        "#volume a:has(.hover)",
        "#volume a:has(.ok)",
        "#volume a:has(.refused)",
        "#quality a:has(.failed)",
    )
    assert [sum(listed(each)) for each in bars] == [7, 4, 1, 2]


def test_tools_are_found_by_meaning_and_a_source_that_is_down_is_named(tmp_path, serve, browse):
    paths = {"/orders": {"post": {"operationId": "create_order", "summary": "Create an order."}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    config = f'[sources.shop]\nopenapi = "api.json"\nbase_url = "http://127.0.0.1:{free_port()}"'
    (tmp_path / "toolcrib.toml").write_text(config)
    with ToolRegistry.from_config(tmp_path / "toolcrib.toml") as registry:
        registry.register(lambda: 1, name="cancel_order", description="Cancel an order.")
        registry.register(lambda: 1, name="weather", description="Tell the forecast.")
        page = browse(f"{serve(registry).url}/tools", enrol(registry, "ann", "approver"))
        registry._runtime.sources[0]._report("it did not answer in time")
        for query in ("创建订单", "make an order"):
            page.get_by_role("searchbox").fill(query)
            with page.expect_navigation():
                press(page, "Search")
            expect(page.locator("[data-item]")).to_have_text(["shop__create_order", "cancel_order"])
        expect(page.locator(".tools li").first).to_contain_text("Source out of service")
        page.locator("[data-item]").first.click()
        expect(page.locator("main > .banner")).to_have_text(re.compile("source, shop, .* did not answer"))
