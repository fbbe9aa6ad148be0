"""In Chromium, the console never does what was not meant."""

import json
import re
from decimal import Decimal
from typing import Literal

from playwright.sync_api import expect

from tests.server.console.people import PASSWORD, accounts_of, enrol, press
from tests.sources.upstreams import Api
from tests.support import data_path
from toolcrib import ToolRegistry
from toolcrib.definitions.building import build_tool

PHONE = {"width": 390, "height": 844}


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
    def offer(description):
        definition = {"name": "crm", "description": description, "parameters": {"type": "object"}}
        tool = build_tool(definition, lambda: 1, {}, registry._runtime.limits)
        registry._runtime.add([tool], replace=True, hold=lambda *_: True)

    offer("Find a customer.")
    offer("Delete a customer.")
    page = browse(f"{server.url}/tools/crm?tab=versions", enrol(registry, "ann", "admin"))
    offer("Find a customer.")
    press(page, "Accept version 2")
    expect(page.get_by_role("alert")).to_contain_text("is withdrawn")
    expect(page.locator(".versions li").first).to_contain_text("Withdrawn")
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)
    offer("Delete a customer.")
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
