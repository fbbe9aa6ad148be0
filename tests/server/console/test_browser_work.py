"""A day's work in Chromium: nothing is done that was not meant, and calls and tools are found."""

import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

import anyio
from playwright.sync_api import expect

from tests.server.console.insides import offer, past_call, put_on_record
from tests.server.console.people import PASSWORD, PHONE, enrol, press
from tests.server.insides import ConnectionLostError, accounts_of
from tests.sources.upstreams import Api
from tests.support import data_path, free_port
from toolcrib import Principal, ToolError, ToolRegistry

BOB = Principal("bob", ["approver"])


def go(page, path):
    page.goto(re.match(r"http://[^/]+", page.url)[0] + path)


def submit(page, button, password=PASSWORD):
    page.get_by_label("Your current password").fill(password)
    with page.expect_navigation():
        press(page, button)


def test_going_offline_and_deciding_move_no_button(registry, shop, server, browse):
    ids = [shop.ask(order=order) for order in "AB"]
    page = browse(server.url, enrol(registry, "ann", "approver"), viewport=PHONE)
    first, second = (page.locator(f"#request-{id}") for id in ids)

    def places():
        return second.get_by_role("button").evaluate_all(
            "all => all.map(button => button.getBoundingClientRect().top + scrollY)"
        )

    before = places()
    page.context.set_offline(True)
    press(first, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.locator("#offline")).to_be_visible()
    assert places() == before

    page.context.set_offline(False)
    first.get_by_role("button", name="Approve").dblclick()
    expect(first).to_contain_text("done with A")
    assert (places(), len(before), shop.effects) == (before, 2, ["A"])


def test_a_persons_form_keeps_what_was_typed_and_notices_other_changes(registry, server, browse):
    accounts = accounts_of(registry)
    enrol(registry, "bob", "approver", "finance")
    page = browse(f"{server.url}/people/bob", enrol(registry, "ann", "admin"))
    page.locator("[name=role-approver]").uncheck()
    page.get_by_label("Other roles").fill("sales")
    page.locator("[name=contact]").fill("json://127.0.0.1:9/")
    submit(page, "Save", "wrong")
    submit(page, "Save")
    bob = accounts.get("bob")
    assert (bob.roles, bob.contact) == (("finance", "sales"), "json://127.0.0.1:9/")

    accounts.change("bob", roles=["sales"], by="user:cy")
    submit(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed this account")
    expect(page.locator("[name=role-finance]")).not_to_be_checked()
    assert accounts.get("bob").roles == ("sales",)


def test_an_invitation_keeps_its_roles_and_its_link_and_is_no_administrator_yet(registry, server, browse):
    accounts = accounts_of(registry)
    page = browse(f"{server.url}/people", enrol(registry, "ann", "admin"))
    page.get_by_label("Account name").fill("bob")
    page.locator("[name=role-approver]").uncheck()
    page.locator("[name=role-admin]").check()
    submit(page, "Make an invitation link", "wrong")
    submit(page, "Make an invitation link")
    assert accounts.get("bob").roles == ("admin",)

    submit(page, "Make a password link")
    link = page.get_by_label("One-time link").input_value()
    page.reload()
    expect(page.get_by_label("One-time link")).to_have_value(link)
    assert accounts.read_link(link.rpartition("/")[2]) == ("password", "bob")

    go(page, "/people/ann")
    expect(page.get_by_label("One-time link")).to_have_count(0)
    submit(page, "Disable")
    expect(page.get_by_role("alert")).to_contain_text("last administrator")
    assert accounts.get("ann").enabled


def test_a_breaker_names_its_failures_and_closing_it_enables_nothing(registry, server, browse):
    def lookup(key: int):
        raise RuntimeError(f"no route to shard {key}")

    registry.register(lookup)
    for key in range(7):
        registry.execute("lookup", {"key": key})
    page = browse(f"{server.url}/tools/lookup", enrol(registry, "ann", "admin"))
    expect(page.locator(".faults span")).to_have_text(
        [f"RuntimeError: no route to shard {key}" for key in (4, 3, 2, 1, 0)]
    )
    registry.disable("lookup")
    press(page, "Close the breaker")
    expect(page.get_by_text("The breaker is closed.")).to_be_visible()
    assert not registry.get("lookup").enabled


def test_a_change_that_was_taken_back_cannot_be_accepted(registry, server, browse):
    offer(registry, "Find a customer.")
    offer(registry, "Delete a customer.")
    page = browse(f"{server.url}/tools/crm?tab=versions", enrol(registry, "ann", "admin"))
    offer(registry, "Find a customer.")
    press(page, "Accept version 2")
    expect(page.get_by_role("alert")).to_contain_text("is withdrawn")
    expect(page.locator(".versions li").first).to_contain_text("Withdrawn")
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    offer(registry, "Delete a customer.")
    assert registry.execute("crm").reason.values["why"].code == "held"


def test_rolling_back_says_what_follows(registry, location, server, serve, browse):
    registry.register(lambda: 1, name="send", description="Draft it.")
    newer = {"name": "send", "description": "Send it.", "version": "2", "risk": "high"}
    registry.register(lambda: 2, **newer)
    id = registry.execute("send").id
    page = browse(f"{server.url}/tools/send?tab=versions", enrol(registry, "ann", "admin", "approver"))
    press(page, "Roll back to version 1")
    for said in ("run without approval", "Waiting calls to other versions: 1", "after a restart"):
        expect(page.locator("#switch")).to_contain_text(said)
    assert registry.get("send").version == "2"

    registry.rollback("send", "2")
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    press(page, "Confirm")
    expect(page.locator(".heading")).to_contain_text("Pinned to version 1")
    press(page, "Unpin")
    expect(page.locator("#switch")).to_contain_text("may have to wait for approval")
    go(page, f"/approvals/{id}")
    expect(page.locator(".decide")).to_contain_text("rolled back to version 1")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    with ToolRegistry(location) as restarted:
        restarted.register(lambda: 2, **newer)
        page.goto(serve(restarted).url.replace("127.0.0.1", "localhost") + "/overview")
        expect(page.locator("#health")).to_contain_text(re.compile(r"No handler\s+send"))
        go(page, "/tools")
        expect(page.locator(".tools li")).to_contain_text("Pinned to version 1")


def test_the_try_form_sends_what_was_typed_and_marks_what_is_wrong(registry, server, browse):
    got = []

    @registry.tool
    def bill(amount: Decimal, code: str | int, count: int, parts: list[Decimal], size: int | Literal["auto"]):
        got.append((str(amount), code, count, str(parts[0]), size))

    page = browse(f"{server.url}/tools/bill?tab=try", enrol(registry, "ann", "admin"))
    fields, long = page.locator("[name^=argument-]"), "12345678901234567.89"
    for typed, wrong in (
        ([long, "12e3", "abc", "[1.50]", ""], [2, 4]),
        (["lots", "007", "1e2", "[ 1 ]", "auto"], [0]),
        ([long, "12e3", "3", f"[{long}]", "5"], []),
    ):
        for number, text in enumerate(typed):
            fields.nth(number).fill(text)
        with page.expect_navigation():
            press(page, "Call")
        shown = fields.evaluate_all("all => all.map(field => [field.value, field.ariaInvalid])")
        assert [number for number, (_, mark) in enumerate(shown) if mark] == wrong
        assert [text for text, _ in shown][: 5 if wrong else 3] == typed[: 5 if wrong else 3]
    assert got == [(long, "12e3", 3, long, 5)]


def test_every_choice_of_a_real_parameter_is_shown(tmp_path, serve, browse):
    name = "list_guild_audit_log_entries"
    with Api() as api:
        source = {"openapi": str(data_path("openapi/discord.json")), "base_url": api.url, "include": [name]}
        lines = [f"{key} = {json.dumps(value)}" for key, value in source.items()]
        (tmp_path / "toolcrib.toml").write_text("\n".join(["[sources.discord]", *lines]))
        with ToolRegistry.from_config(tmp_path / "toolcrib.toml") as registry:
            page = browse(f"{serve(registry).url}/tools/discord__{name}", enrol(registry, "ann", "admin"))
            expect(page.locator("li", has_text="action_type").first).to_contain_text("Choices: 76")
            page.get_by_role("link", name="Try a call").click()
            expect(page.get_by_label("action_type").locator("option:not([value=''])")).to_have_count(76)


def test_the_inbox_is_filtered_and_keeps_its_place(registry, shop, server, browse):
    ids = [shop.ask(order=str(number)) for number in range(24)]
    wipe = shop.ask("wipe")
    page = browse(server.url, enrol(registry, "ann", "approver"))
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
    expect(page.locator("#unsettled")).to_have_text("1")
    assert registry.result(first).status == "error"

    page.locator(f"#unknown-{second} [data-item]").click()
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
    for at in (midnight + timedelta(minutes=step) for step in (-1, 1)):
        put_on_record(registry, past_call(at, tool="check", principal="user:ann"))
    ann = Principal("user:ann")
    for how in ("error", "denied"):
        registry.execute("check", {"how": how}, principal=ann)
    assert registry.execute("check_all", principal=ann).status == "timeout"
    registry.execute("check", {"how": "ok"}, principal=BOB)

    url = f"{server.url}/activity?tool=chec&principal=ann&span=today"
    page = browse(url, enrol(registry, "root", "admin"), timezone_id=zone)
    page.reload()  # The first page that a browser draws tells the server its zone.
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


def test_the_log_is_verified_on_request(registry, location, server, browse):
    registry.register(lambda: 1, name="look", description="Look.")
    id, checkpoint = registry.execute("look").id, registry.audit.checkpoint()
    page = browse(f"{server.url}/activity/verification", enrol(registry, "ann", "admin"))
    expect(page.locator("#verified")).to_have_count(0)
    page.get_by_label("Checkpoint").fill(checkpoint[:-1])
    press(page, "Verify now")
    expect(page.get_by_role("alert")).to_contain_text("checkpoint")
    page.get_by_label("Checkpoint").fill(checkpoint)
    press(page, "Verify now")
    expect(page.locator("#verified")).to_contain_text(re.compile("is intact.*With a checkpoint", re.S))

    with closing(sqlite3.connect(location)) as database, database:
        database.execute("UPDATE toolcrib_calls SET principal = 'another'")
    page.reload()
    expect(page.locator("#verified")).to_contain_text("is intact")
    press(page, "Verify now")
    expect(page.locator("#verified li")).to_contain_text([id])
