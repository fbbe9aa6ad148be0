"""In Chromium: suspending, late outcomes, long conversations, exact names and rows changed by hand."""

import threading

import pytest
from playwright.sync_api import expect

from tests.server.console.people import READERS, enrol, press
from tests.store.by_hand import editor
from tests.support import eventually
from toolcrib import Policy, Principal, Quota

BOT = Principal("key:bot1")


@pytest.fixture
def policy():
    return Policy(quotas=[Quota(tool="refund", at_most=99, per="args.n")])


@pytest.fixture
def language():
    """On a phone, where a page is likeliest not to fit."""
    return "zh"


@pytest.fixture
def reader(language, registry, server, browse):
    """An administrator's page, and `say(en, zh)`, which picks their language."""
    registry.register(lambda n=0: n, name="echo")
    page = browse(server.url, enrol(registry, "mei", "admin"), **READERS[language])
    page.say = lambda en, zh: zh if language == "zh" else en
    page.visit = lambda path: page.goto(server.by_name + path)
    return page


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("language", READERS)
def test_a_caller_is_suspended_from_its_call_and_that_shows_until_it_is_lifted(reader, registry):
    reader.visit(f"/activity/{registry.execute('echo', principal=BOT).id}")
    reader.click("#suspension")
    press(reader, reader.say("Suspend", "暂停"))
    expect(reader.locator("#suspensions")).to_contain_text("key:bot1")
    assert registry.execute("echo", principal=BOT).status == "denied"
    press(reader, reader.say("Suspend everyone", "暂停所有人"))
    expect(reader.locator("#suspensions li")).to_have_count(2)
    assert fits(reader)

    reader.visit("/overview")
    expect(reader.locator("#suspended")).to_contain_text(reader.say("everyone", "所有人"))
    expect(reader.locator("#health")).to_contain_text("key:bot1")
    expect(reader.locator("#health .is-ok")).to_have_count(0)
    assert fits(reader)
    reader.click("#suspended a")
    for left in (1, 0):
        reader.locator("#suspensions button").first.click()
        reader.wait_for_url("**/overview")  # So that a second click lifts no other.
        reader.visit("/overview/suspensions")
        expect(reader.locator("#suspensions button")).to_have_count(left)
    assert registry.execute("echo", principal=BOT).status == "ok"


def test_a_slip_in_naming_a_caller_does_not_pass_for_a_suspension(reader, registry):
    registry.execute("echo", principal=Principal("key:bot1", tenant="acme"))
    reader.visit("/overview/suspensions")
    for typed, said in (("key:bot1", "acme"), ("bot1", reader.say("misspelt", "拼写有误"))):
        reader.fill("#suspend [name=principal]", typed)
        press(reader, reader.say("Suspend", "暂停"))
        expect(reader.get_by_role("alert")).to_contain_text(said)
        expect(reader.locator("#suspend [name=principal]")).to_have_value(typed)
        expect(reader.locator(".banner.good")).to_have_count(0)


def test_late_outcomes_count_as_failures_and_explain_the_breaker(reader, registry):
    release = threading.Event()
    registry.register(lambda: release.wait(30) and "paid", name="transfer", timeout_seconds=0.02)
    results = [registry.execute("transfer", principal=BOT) for _ in range(5)]
    release.set()
    eventually(lambda: all(registry.audit.get(each.id).status == "ok" for each in results))

    reader.visit("/tools/transfer")
    expect(reader.locator("#breaker > p")).to_contain_text("key:bot1")
    expect(reader.locator("#breaker li", has_text="0.02")).to_have_count(5)
    reader.visit("/overview")
    expect(reader.locator("#tiles dd").nth(1)).to_contain_text("5")
    expect(reader.locator("#unsettled")).to_be_empty()
    reader.locator("#tiles a").nth(1).click()
    expect(reader.locator(".calls [data-item]")).to_have_count(5)
    assert fits(reader)
    reader.locator(".calls [data-item]").first.click()
    expect(reader.locator("#outcome h3").first).to_have_text(
        reader.say("What the model read", "返回给模型的内容")
    )
    assert reader.locator("#outcome pre").all_inner_texts()[:2] == [results[-1].text, "paid"]
    assert fits(reader)


def test_a_long_conversation_opens_at_the_call_and_leads_both_ways(reader, registry):
    def shown():
        return [
            each.removeprefix("call-")
            for each in reader.eval_on_selector_all(".steps > li", "all => all.map(e => e.id)")
        ]

    chat = registry.conversation("long", principal=BOT)
    ids = [chat.execute("echo", {"n": n}).id for n in range(250)]
    reader.visit(f"/activity/{ids[0]}")
    reader.get_by_role("link", name="long").click()
    expect(reader.locator(f"#call-{ids[0]}")).to_be_in_viewport()
    for link, first, last in (("next", 100, 200), ("next", 200, 250), ("prev", 100, 200)):
        reader.click(f"[rel={link}]")
        expect(reader.locator(".steps > li").first).to_have_id(f"call-{ids[first]}")
        assert shown() == ids[first:last]
    reader.visit(f"/activity/{ids[120]}/conversation")
    assert shown() == ids[71:171] and fits(reader)


def test_whole_names_leaves_out_a_longer_one(reader, registry):
    for id in ("key:bot1", "key:bot10"):
        registry.execute("echo", principal=Principal(id))
    reader.visit("/activity?principal=key:bot1")
    expect(reader.locator(".calls [data-item]")).to_have_count(2)
    reader.get_by_label(reader.say("Whole names", "完全匹配")).check()
    press(reader, reader.say("Filter", "筛选"))
    expect(reader.locator(".calls .principal")).to_have_text(["key:bot1"])
    assert fits(reader)


def test_a_row_changed_by_hand_is_marked_and_found_from_the_overview(reader, registry, location):
    ids = [registry.execute("echo", principal=BOT).id for _ in range(6)]
    registry.audit.count()
    changes = ("status = 'weird'", "policy = '{'", "duration_ms = 'x'", "owner = '['", "text = x'ff'")
    with editor(location) as sql:
        for id, change in zip(ids, changes, strict=False):
            sql(f"UPDATE toolcrib_calls SET {change} WHERE id = ?", id)
    unreadable = reader.say("Cannot be read", "无法读取")
    assert reader.visit("/policy").ok and all(reader.visit(f"/activity/{id}").ok for id in ids)
    reader.visit("/activity")
    expect(reader.locator(".calls .pill", has_text=unreadable)).to_have_count(5)
    reader.get_by_role("link", name=reader.say("Verify the log", "校验日志")).click()
    press(reader, reader.say("Verify now", "开始校验"))
    expect(reader.locator("#verified li a")).to_have_count(5)

    reader.visit("/overview")
    reader.locator("#health a").click()
    reader.locator("#verified li a").first.click()
    expect(reader.locator("#outcome")).to_contain_text("weird")
    expect(reader.locator(".settle")).to_have_count(0)
    assert fits(reader)


@pytest.mark.parametrize("is_waiting", [False, True])
def test_an_approval_changed_by_hand_breaks_no_page(registry, location, visitor, is_waiting):
    registry.register(lambda n: n, name="refund", risk="high")
    ann = visitor("ann", "admin", "approver")
    columns = {
        "calls": ("risk", "arguments", "repairs", "reason", "owner", "policy", "context"),
        "tickets": ("caller", "requirement", "decisions", "state"),
    }
    changes = [(table, column) for table in columns for column in columns[table]]
    *ids, sound = (registry.execute("refund", {"n": n}, principal=BOT).id for n in range(len(changes) + 1))
    for id in () if is_waiting else (*ids, sound):
        ann.post(f"/approvals/{id}/approve")
        assert registry.wait(id, 15).status == "ok"
    registry.audit.count()
    with editor(location) as sql:
        for id, (table, column) in zip(ids, changes, strict=True):
            sql(f"UPDATE toolcrib_{table} SET {column} = '[1]' WHERE id = ?", id)
    assert sound in ann.get("/approvals", params={"keep": [*ids, sound]}).text
    assert (sound in ann.get("/approvals/decided").text) is not is_waiting
    for path in ("/policy", *(f"/activity/{id}" for id in ids)):
        assert ann.get(path).status_code == 200, path
    assert {ann.get(f"/approvals/{id}").status_code for id in ids} <= {200, 404}


def test_an_erased_call_says_so(reader, registry):
    id = registry.execute("echo", {"n": 7741}, principal=BOT).id
    registry.audit.erase(BOT)
    reader.visit(f"/activity/{id}")
    expect(reader.locator("#story .arguments")).to_have_text(reader.say("Erased", "已抹除"))
    expect(reader.locator("#story pre")).to_have_count(0)
