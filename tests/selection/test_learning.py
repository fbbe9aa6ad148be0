import asyncio
import json
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

import toolcrib
from tests.model_servers import SERVERS, Say
from tests.selection.support import recall, synced
from tests.server.mcp.clients import MODERN, connected
from tests.server.serving import served
from tests.support import data_path, eventually, read_jsonl
from toolcrib import Agent, Policy, Principal, Require, Selection, ToolcribError, ToolRegistry

LEARN = Selection(learn=True)
ANN, BOB = Principal("ann", tenant="acme"), Principal("bob", tenant="acme")
TASK = "umbrella needed?"


@pytest.fixture
def shop(stocked):
    return stocked(selection=LEARN)


def ranked(registry, task=TASK, limit=1, **more):
    return [tool.name for tool in registry.select(task, limit=limit, **more)]


def use(registry, task, *names, principal=None):
    tools = registry.select(task, principal=principal)
    assert [tools.execute(name).status for name in names] == ["ok"] * len(names)


def stored(path):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT tool, lessons FROM toolcrib_lessons")
        return {tool: json.loads(lessons) for tool, lessons in rows}


@pytest.mark.parametrize(
    ("taught", "asked"),
    [(TASK, "is an umbrella needed today"), ("出门要带伞吗", "用不用带伞"), ("my order", "my order")],
)
def test_what_is_taught_counts_at_once(shop, taught, asked):
    assert ranked(shop, asked) != ["tianqi"]
    shop.learn(taught, ["tianqi"])
    assert ranked(shop, asked) == ["tianqi"]


def test_learn_says_what_is_wrong_and_learns_nothing(shop, stocked):
    with pytest.raises(ToolcribError, match="tianqi"):
        shop.learn(TASK, ["jipiao", "tianq"])
    with pytest.raises(ToolcribError, match="tool_names"):
        shop.learn(TASK, None)
    with pytest.raises(ToolcribError, match="tenant"):
        shop.learn(TASK, ["jipiao"], tenant="")
    assert ranked(shop) == ["get_order"]
    with pytest.raises(ToolcribError, match="learn=True"):
        stocked().learn(TASK, ["tianqi"])


def test_a_selection_is_credited_with_its_own_ok_calls(shop):
    shop.register({"name": "broken", "description": "Fails."}, lambda: 1 / 0)
    first, second = shop.select(TASK), shop.select("seat aloft")
    assert first.execute("broken").status == "error"
    assert asyncio.run(first[1:].aexecute("tianqi")).status == "ok"
    assert second.execute("jipiao").status == shop.execute("read_file").status == "ok"
    eventually(lambda: ranked(shop, "seat aloft") == ["jipiao"])
    assert ranked(synced(shop)) == ["tianqi"]
    assert not {"broken", "read_file"} & {*ranked(shop, limit=4), *ranked(shop, "seat aloft", 4)}


def test_a_call_that_waited_for_approval_is_credited_when_it_runs(shop):
    shop.register({"name": "wire", "description": "Pays."}, lambda: "paid", risk="high")
    waiting = shop.select(TASK).execute("wire")
    assert ranked(synced(shop)) != ["wire"]
    shop.approvals.approve(waiting.id, by=Principal("boss", ["approver"]))
    assert shop.resume(waiting.id).status == "ok"
    assert ranked(synced(shop)) == ["wire"]


def test_a_search_is_credited_only_within_its_conversation(shop):
    tools = shop.conversation("a", principal=ANN).tools().on_demand()
    tools.execute("search_tools", {"query": TASK})
    shop.conversation("b", principal=ANN).execute("read_file")
    shop.conversation("a", principal=BOB).execute("read_file")
    tools.execute("call_tool", {"name": "tianqi"})
    synced(shop)
    found = [each["name"] for each in tools.execute("search_tools", {"query": TASK, "limit": 3}).value]
    assert found[0] == "tianqi" and "read_file" not in found


@pytest.mark.parametrize("extra", [0, 20])
def test_an_agents_task_is_credited(shop, monkeypatch, extra):
    shop.register_all([{"name": f"filler_{n}", "description": "Nothing."} for n in range(extra)])
    for n in range(extra):
        shop.bind_handler(f"filler_{n}", lambda: "")
    with closing(SERVERS["openai"]()) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        model.script += [
            Say(calls=[("call_tool", {"name": "tianqi"}) if extra else ("tianqi", {})]),
            Say("No."),
        ]
        Agent("openai:scripted", shop).run(TASK)
    assert ranked(synced(shop)) == ["tianqi"]


def test_the_server_credits_searches_over_rest_and_mcp(shop):
    async def over_mcp(url, key):
        async with connected(f"{url}/mcp?on_demand=true", MODERN, key) as client:
            await client.call_tool("search_tools", {"query": "seat aloft"})
            await client.call_tool("call_tool", {"name": "jipiao"})

    with served(shop) as server:
        with toolcrib.connect(server.url, api_key=server.key()) as remote:
            use(remote, TASK, "tianqi")
            synced(shop)
            assert ranked(remote) == ["tianqi"]
        asyncio.run(over_mcp(server.url, server.key()))
        assert ranked(synced(shop), "seat aloft") == ["jipiao"]


def test_companions_and_neighbours_are_lifted(shop):
    shop.learn("tidy up", ["delete_file", "jipiao"])
    assert ranked(shop, "delete", 4) == ["delete_file", "jipiao", "read_file", "create_directory"]


class Office:
    """Reports are written with `save`, which no task mentions. Twenty other tools match each task better."""

    def __init__(self, registry, task, topics):
        self.registry, self.task = registry, task.format(topics[-1])
        self.past = [
            (task.format(topic).split(",")[0], [f"past_{n}", "save"]) for n, topic in enumerate(topics[:-1])
        ]
        for n in range(20):
            registry.register({"name": f"new_{n}", "description": self.task}, lambda: "")
        for _, (name, _) in self.past:
            registry.register({"name": name, "description": "Nothing."}, lambda: "")
        registry.register({"name": "save", "description": "Nothing."}, lambda: "")

    def teach(self, tools=slice(None)):
        for task, names in self.past:
            self.registry.learn(task, names[tools])

    def selected(self, limit=15, **more):
        return ranked(self.registry, self.task, limit, **more)


REPORTS = (
    "weekly market report on {}, with prices, charts, trends, risks, forecasts and sources",
    ["wheat", "copper", "cotton", "gold"],
)
REPORTS_ZH = "{}报告, 包括价格、图表、趋势和来源", ["小麦", "铜矿", "棉花", "黄金"]


@pytest.mark.parametrize("tasks", [REPORTS, REPORTS_ZH], ids=["English", "Chinese"])
def test_a_step_that_tasks_only_imply_takes_one_of_the_last_places(shop, tasks):
    office = Office(shop, *tasks)
    before = office.selected()
    office.teach()
    assert office.selected() == [*before[:14], "save"]
    assert office.selected(limit=2) == before[:2]
    found = shop.tools().on_demand().execute("search_tools", {"query": office.task}).value
    assert [each["name"] for each in found] == [*before[:7], "save"]


def test_tasks_of_one_tool_take_no_place_from_unused_tools(shop):
    office = Office(shop, *REPORTS)
    before = office.selected()
    office.teach(tools=slice(1, None))
    assert office.selected() == before


def test_a_habit_needs_two_callers_of_the_same_tenant(shop):
    office = Office(shop, *REPORTS)
    before, (task, names) = office.selected(), office.past[0]
    for caller in [ANN] * 5 + [Principal("bob", tenant="globex"), BOB]:
        assert office.selected(principal=ANN) == before
        tools = shop.select(task, limit=99, principal=caller)
        assert all(tools.execute(name).status == "ok" for name in names)
        synced(shop)
    assert "save" in office.selected(principal=ANN)


def test_a_habit_never_shows_a_tool_that_the_caller_may_not_use(stocked):
    policy = Policy(require=[Require(tool="save", that="'boss' in caller.roles")])
    office = Office(stocked(selection=LEARN, policy=policy), *REPORTS)
    before = office.selected()
    office.teach()
    assert office.selected() == before
    assert "save" in office.selected(principal=Principal("bea", ["boss"]))


def test_habits_take_at_most_a_third_of_the_places(shop):
    office = Office(shop, *REPORTS)
    before, usual = office.selected(), [tool.name for tool in shop.tools() if not tool.name.startswith("new")]
    for task, _ in office.past:
        shop.learn(task, usual[:9])
    after = office.selected()
    assert after[:10] == before[:10] and len({*after[10:]} & {*usual}) == 5


def test_tenants_learn_apart(shop):
    use(shop, TASK, "tianqi", principal=ANN)
    shop.learn(TASK, ["jipiao"], tenant="globex")
    callers = BOB, Principal("ann", tenant="globex"), Principal("ann")
    assert [ranked(synced(shop), principal=each) for each in callers] == [
        ["tianqi"],
        ["jipiao"],
        ["get_order"],
    ]


def test_nothing_learnt_shows_a_tool_that_the_caller_may_not_use(shop):
    shop.register({"name": "secret", "description": "Hidden."}, lambda: "", roles=["boss"])
    shop.learn(TASK, ["secret", "tianqi", "jipiao", "read_file"])
    shop.disable("jipiao")
    assert not {"secret", "jipiao"} & {*ranked(shop, limit=15)}
    assert ranked(shop, limit=15, scene="生活") == ["tianqi"]
    shop.unregister("tianqi")
    assert ranked(shop) == ["read_file"]


def test_one_callers_repeats_neither_take_over_nor_push_out_the_rest(stocked, tmp_path):
    shop = stocked(store=tmp_path / "store.db", selection=LEARN)
    use(shop, TASK, "jipiao", principal=BOB)
    use(shop, "refund", "refund_order", principal=BOB)
    for n in range(60):
        use(shop, "refund", "jipiao", principal=ANN)
        use(shop, f"refund x{chr(103 + n % 15)}{chr(103 + n // 15)}", "jipiao", principal=ANN)
    assert ranked(synced(shop), "refund", principal=BOB) == ["refund_order"]
    assert ranked(shop, principal=BOB) == ["jipiao"]
    assert len(stored(tmp_path / "store.db")["jipiao"]) == 50


def test_replicas_share_what_is_learnt_and_closing_loses_nothing(stocked, store):
    one, other = stocked(store=store, selection=LEARN), stocked(store=store, selection=LEARN)
    assert ranked(other) == ["get_order"]
    use(one, TASK, "tianqi")
    one.close()
    eventually(lambda: ranked(other) == ["tianqi"])


def test_a_call_does_not_wait_for_a_locked_store_and_is_learnt_later(stocked, tmp_path):
    shop = stocked(store=tmp_path / "store.db", selection=LEARN)
    with closing(sqlite3.connect(tmp_path / "store.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        use(shop, "umbrella needed in A1? 13800138000", "tianqi", principal=ANN)
    synced(shop)
    [(caller, *rest)] = stored(tmp_path / "store.db")["tianqi"]
    assert "ann" not in caller and rest == [["need", "umbrella"], []]


@pytest.mark.parametrize(
    ("task", "kept"),
    [
        ("refund ORD-4711-XK, #88, $12.50 and cus_NffrFe", "refund"),
        ("mail ann.lee@example.com from 10.0.0.7 or fe80::abcd", "mail"),
        ("open https://example.com/private?q=word and /home/ann/notes.txt on corp.example", "open"),
        ("show deadbeef-cafe-face-feed-abcdefabcdef and kQzRtWxY", "show"),
        ("ship to 221B Baker Street, London", "ship"),
        ("订单Ａ１００１退款，电话13800138000", "订单 退款 电话"),
        ("转账三千五百元，手机幺三八零零", "转账 元 手机"),
        ("发邮件给zhang@example.cn通知", "发邮件给 通知"),
        ("发邮件：张三丰@example.cn", "发邮件"),
        ("寄到：北京市海淀区中关村大街27号", "寄到"),
        ("寄到：浙江省杭州市西湖区", "寄到"),
        ("查询股市行情和市场走势，附近超市和社区医院", "查询股市行情和市场走势 附近超市和社区医院"),
        ("book 2 tickets one way", "book ticket one way"),
        ("寄到：南京西路一百号", "寄到"),
        ("打开 https://example.cn/用户/李雷 截图", "打开 截图"),
        ("cancel booking ZFAXQY with sk-abcdefghijklmnop", "cancel book"),
    ],
)
def test_ids_addresses_and_numbers_are_left_out(tmp_path, task, kept):
    with ToolRegistry(tmp_path / "store.db", selection=LEARN) as registry:
        registry.register(lambda: None, name="act")
        registry.learn(task, ["act"])
    [(_, terms, _)] = stored(tmp_path / "store.db")["act"]
    # English is kept as stems, and Chinese as characters and their pairs.
    pieces = [[word] if word.isascii() else map("".join, pairwise(word)) for word in kept.split()]
    assert {term for term in terms if len(term) > 1} == set().union(*pieces)
    assert {term for term in terms if len(term) == 1} <= set(kept)


@pytest.mark.parametrize(("name", "floor"), [("toole", 0.88), ("livemcpbench", 0.65)])
def test_learning_lifts_recall_by_five_folds(name, floor):
    queries = read_jsonl(data_path(f"selection/{name}/queries.jsonl"))
    folds = {text: n % 5 for n, text in enumerate(dict.fromkeys(query["query"] for query in queries))}
    with ToolRegistry(selection=LEARN) as registry:
        for tool in registry.load(data_path(f"selection/{name}/tools.jsonl")):
            registry.bind_handler(tool.name, lambda **_: None)
        for query in queries:
            for fold in set(range(5)) - {folds[query["query"]]}:
                registry.learn(query["query"], query["relevant"], tenant=f"fold {fold}")

        def taught(task):
            return registry.select(task, principal=Principal("ann", tenant=f"fold {folds[task]}"))

        assert recall(registry.select, queries) < floor - 0.05 and recall(taught, queries) >= floor
