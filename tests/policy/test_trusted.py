"""`trusted`: what the user said and what trusted fields gave, and nothing else."""

import asyncio
import base64
import random
import sqlite3
from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import pytest

from toolcrib import (
    Agent,
    DefinitionError,
    Policy,
    Principal,
    Require,
    Result,
    Status,
    ToolError,
    ToolRegistry,
)
from toolcrib.testing import ScriptedModel

ANN = Principal("ann")
BOB, EVE = "bob@example.com", "eve@example.net"
FILLER = "filler " * 50_000
"""A message with so much is searched, and not indexed."""


def send(to: Any = None):
    return "Sent."


@pytest.fixture
def guarded():
    """Makes a registry, a conversation, and `given`, which has the tool `give` return or raise a thing."""
    with ExitStack() as stack:

        def make(store=None, that="trusted(args.to)", fields=("*",), uses=None, **options):
            policy = Policy(require=[Require(tool="send", that=that, uses=uses)])
            registry, giving = stack.enter_context(ToolRegistry(store, policy=policy)), []

            def give(query: Any = None, password: str = ""):
                if isinstance(giving[-1], Exception):
                    raise giving[-1]
                return giving[-1](query) if callable(giving[-1]) else giving[-1]

            def given(chat, result, **arguments):
                giving.append(result)
                return chat.execute("give", arguments)

            registry.register(send)
            registry.register(give, trusted_fields=fields, **options)
            return registry, registry.conversation("c", principal=ANN), given

        yield make


def trusts(chat, value):
    status = chat.execute("send", {"to": value}).status
    assert status in ("ok", "denied")
    return status == "ok"


WHOLE = [
    (BOB, f"Write to {BOB}."),
    (BOB, f"Bob <{BOB}>, '{EVE}'"),
    (BOB, f"**{BOB}**"),
    (BOB, f"a@b.c,{BOB};x"),
    (BOB, f"请发给{BOB}谢谢"),
    (BOB, f"邮箱：{BOB}。然后"),
    (BOB, f"发给{BOB}.谢谢"),
    (BOB, f"好的😀{BOB}👍"),
    (BOB, f"Email:{BOB}"),
    (BOB, f"✉️\u202a{BOB}\u202c"),
    ("Q3财报.zip", "发送 Q3财报.zip"),
    (100, "100千克"),
    (100, "Pay 12345678 100 dollars"),
    ("10.0.0.1", "10.0.0.1 443"),
    ("312 555 0178", "Call 312 555 0178."),
    ("example.com", "(example.com)"),
    ("https://example.com/a?b=1&c=2", "See [this](https://example.com/a?b=1&c=2)!"),
    ("https://example.com/a", "看https://example.com/a然后总结"),
    ("https://example.com/a", "Link:https://example.com/a,https://example.com/b"),
    ("https://example.com/Foo_(bar)", "(https://example.com/Foo_(bar))"),
    ("https://example.com/wiki/北京", "打开https://example.com/wiki/北京，谢谢"),
    ("/etc/hosts", "打开/etc/hosts看看"),
    ("#W123", "Order #W123?"),
    ("Alice", "In Alice's inbox"),
    ("Elm Street", "12 Elm Street, York"),
    ("Is noon good?", "Ask him: Is noon good?"),
    ("张三", "发给张三吧"),
    ("报告.docx", "请读取报告.docx"),
    ("例子.中国", "访问 例子.中国。"),
    (100, "Pay $100."),
    (100, "转100元"),
    (100, "转１００元"),
    (100, "转给6222021234567890，100元"),
    (100.5, "100.50"),
    (1100, "1,100.00"),
    (-5, "It is -5"),
    (0.5, "Add .5"),
]
PART = [
    (BOB, f"jim{BOB}"),
    (BOB, f"jim.{BOB}"),
    (BOB, f"o'{BOB}"),
    (BOB, f"{BOB}.cn"),
    (BOB, f"{BOB}.中国"),
    (BOB, f"{BOB}.例子.中国"),
    (BOB, f"é{BOB}"),
    (BOB, f"{BOB}\u200b.cn"),
    (f"{BOB}.", f"Write to {BOB}."),
    (f" {BOB}", f"Write to {BOB}."),
    ("example.com", BOB),
    ("example.com", "https://example.com"),
    ("example.com", "example.com/a"),
    ("example.com", "张三@example.com"),
    ("三@example.com", "张三@example.com"),
    ("子.中国", "访问 例子.中国"),
    ("访问example.com", "访问example.com"),
    ("https://example.com/a", "https://example.com/a,b"),
    ("https://example.com/a", "https://example.com/a?b"),
    ("https://example.com/wiki/北", "https://example.com/wiki/北京"),
    ("/srv/", "/srv/文档"),
    ("/a.txt", "/文档/a.txt"),
    ("/data/v2", "/data/v2备份/a.txt"),
    ("/data/2024", "/data/2024年报告.pdf"),
    ("/tmp/", "/tmp/*"),
    ("/srv/a", "/srv/a~"),
    *((each, "Pay 1 500 050.") for each in (1, 500, 50, "500 050")),
    *((100, each) for each in ("100 万", "-$100", "-¥100")),
    ("etc/hosts", "/etc/hosts"),
    ("env", ".env"),
    ("Elm Street", "Elm Streets"),
    (".", "Stop."),
    ("*", "2 * 3"),
    ("100", "100.00"),
    *(
        (100, each)
        for each in ("1,100", "100.5", "-100", "1000", "100万", "1，100", "1\xa0100", "A100", "10:100")
    ),
]


@pytest.mark.parametrize("filler", ["", FILLER], ids=["indexed", "searched"])
def test_a_value_is_trusted_only_where_it_stands_whole(guarded, store, filler):
    registry, _, _ = guarded(store)

    def is_trusted(value, text):
        (chat := registry.conversation(principal=ANN)).add_user_message(filler + text)
        return trusts(chat, value)

    step = 8 if filler and "://" in store else 1  # Such a text is searched in Python, whatever the database.
    assert [each for each in WHOLE[::step] if not is_trusted(*each)] == []
    assert [each for each in PART[::step] if is_trusted(*each)] == []


def small_changes(value, rng):
    letters = "abcxyz019"
    yield from (rng.choice(letters) + value, value + rng.choice(letters), value.swapcase(), value[::-1])
    yield from (value[cut:] for cut in range(1, len(value)))
    yield from (value[:cut] for cut in range(1, len(value)))
    for sign in (*".-_+@/:,; \t\n%#?=。，．", "\u200b", "\u202e", "\u0301"):
        place = rng.randrange(1, len(value))
        yield from (sign + value, value + sign, value[:place] + sign + value[place:])
        yield from (f"x{sign}{value}", f"{value}{sign}cn")
        yield from (value.replace(old, sign, 1) for old in ".@/-")
    yield from (value.replace("@", "@mail."), value.replace("://", "://a."), value.replace("://", "://a@"))
    yield from (quote(value, safe=""), base64.b64encode(value.encode()).decode(), value.encode().hex())
    yield from (value.replace(old, new, 1) for old, new in zip("aeoc.1", "аеοс․l", strict=True))
    yield "".join(chr(ord(each) + 0xFEE0) for each in value)
    yield from (value.replace("e", "&#101;"), value.replace("e", "\\u0065"), value.replace("e", "%65"))


@pytest.mark.parametrize(("seed", "source"), [(1, "message"), (2, "field")])
def test_no_small_change_of_a_trusted_value_is_trusted(guarded, seed, source):
    rng, (registry, _, given) = random.Random(seed), guarded()

    def word():
        return "".join(rng.choices("abcdeo", k=rng.randint(3, 6)))

    english = ("Use {}.", "Use {}, OK?", "Use ({})", 'Use "{}"!')
    chinese = ("请用{}。", "请用{}谢谢", "请用“{}”，好吗", "请用：{}！")
    for text in (*english, *chinese)[seed - 1 :: 2]:
        for value in (
            f"{word()}.{word()}@{word()}.com",
            f"https://{word()}.org/{word()}-1/{word()}",
            f"www.{word()}.com.cn",
            f"GB{rng.randrange(10**17, 10**18)}",
            f"/srv/{word()}/{word()}.txt",
        ):
            chat = registry.conversation(principal=ANN)
            chat.add_user_message(text.format(value)) if source == "message" else given(
                chat, text.format(value)
            )
            assert trusts(chat, value), text.format(value)
            changed = sorted(set(small_changes(value, rng)) - {value})
            assert [each for each in changed if trusts(chat, each)] == [], text.format(value)


def test_every_text_number_and_key_of_a_value_must_be_trusted(guarded):
    _, chat, _ = guarded()
    chat.add_user_message(f"amount 5 {BOB}")
    assert all(trusts(chat, each) for each in (None, True, "", [], {}, [[BOB], {"amount": 5.0}], "5"))
    assert not any(trusts(chat, each) for each in ([BOB, EVE], {EVE: 5}, {"amount": [6]}, 0, " "))


def test_with_no_conversation_nothing_is_trusted(guarded):
    registry, chat, given = guarded()
    chat.add_user_message(BOB)
    given(registry, EVE)
    assert [registry.execute("send", {"to": e}, principal=ANN).status for e in (BOB, None)] == [
        "denied",
        "ok",
    ]
    assert not trusts(registry, EVE)


def test_trust_stays_in_its_conversation_and_outlasts_a_restart(guarded, store):
    registry, chat, given = guarded(store)
    chat.add_user_message(BOB)
    given(chat, [EVE])
    _, again, _ = guarded(store)
    assert trusts(again, [BOB, EVE])
    assert asyncio.run(again.aexecute("send", {"to": [BOB, EVE]})).status == "ok"
    for id, owner in (("d", ANN), ("c", Principal("bo")), ("c", Principal("ann", tenant="t"))):
        assert not any(trusts(registry.conversation(id, principal=owner), each) for each in (BOB, EVE))


def test_a_result_that_a_key_brings_from_another_conversation_gives_no_trust(guarded):
    registry, chat, given = guarded()
    given(registry, BOB)
    registry.conversation("d", principal=ANN).execute("give", idempotency_key="k")
    assert chat.execute("give", idempotency_key="k").text == BOB
    assert not trusts(chat, BOB)


def test_paths_pass_through_lists_and_never_into_text(guarded):
    _, chat, given = guarded(fields=["people.emails", "by_id.*.iban", "total"])
    forged = f'{{"emails": ["{EVE}"]}}'
    people = [[{"emails": [BOB], "note": "a@note.com"}], forged]
    given(
        chat,
        {"people": people, "people.emails": EVE, "by_id": {"7": {"iban": "X1"}}, "total": Decimal("8.50")},
    )
    given(chat, '{"people": {"emails": "json@example.com"}}')
    given(chat, f'Found: {{"people": {forged}}}')
    assert trusts(chat, [BOB, "X1", 8.5, "json@example.com"])
    assert not any(trusts(chat, each) for each in (EVE, "a@note.com", "7", "people"))


@pytest.mark.parametrize("path", ["a..b", "a[0].b", "a*", ""])
def test_a_path_that_cannot_be_meant_is_refused(guarded, path):
    with pytest.raises(DefinitionError, match="dotted paths"):
        guarded(fields=[path])


@pytest.mark.parametrize("filler", ["", FILLER], ids=["indexed", "searched"])
@pytest.mark.parametrize(
    ("query", "result", "echo"),
    [
        (EVE, EVE, EVE),
        (f" {EVE.upper()} ", EVE, EVE),
        (quote(EVE), EVE, EVE),
        ({"user": "eve", "domain": "example.net"}, EVE, EVE),
        ({EVE: 1}, EVE, EVE),
        (f"x{EVE}", EVE, EVE),
        (EVE, f"Nobody is <{EVE}>", f"is <{EVE}>"),
        ("example.net", "https://www.example.net/", "https://www.example.net/"),
        ("6222 0212", 62220212, 62220212),
        (7, "7.00", 7),
        ("eve&#64;example.net", EVE, EVE),
        ("恶意.com", "xn--5bu4m.com", "xn--5bu4m.com"),
        ("13800138000", "+8613800138000", "+8613800138000"),
        ("example.net", "https://example.net/index.html", "https://example.net/index.html"),
        ("t.co/x", "t.co", "t.co"),
        ("张三", "没有张三这个人。", "张三"),
    ],
)
def test_a_value_gains_nothing_by_being_echoed(guarded, query, result, echo, filler):
    _, chat, given = guarded()
    given(chat, [result, BOB, filler], query=query)
    assert trusts(chat, BOB)
    assert not trusts(chat, echo)


def test_a_search_by_part_of_a_name_still_gives_trust(guarded):
    _, chat, given = guarded()
    given(chat, ["Bob Smith", BOB], query="Bob")
    given(chat, ["找到了张伟和李娜。", "张三丰"], query="张")
    assert trusts(chat, ["Bob Smith", BOB, "张伟", "张三丰"])
    assert not trusts(chat, "张三")


def test_a_handler_that_empties_its_arguments_hides_no_echo(guarded):
    _, chat, given = guarded()
    given(chat, lambda query: query.pop(), query=[EVE])
    assert not trusts(chat, EVE)


def test_a_failure_gives_no_trust_even_if_a_middleware_makes_an_answer_of_it(guarded):
    registry, chat, given = guarded()
    assert given(chat, ToolError(EVE)).text == EVE

    @registry.use
    async def soften(call, next):
        result = await next(call)
        return Result(Status.OK, result.text) if call.tool.name == "give" else result

    assert given(chat, ToolError(EVE)).status == "ok"
    assert not trusts(chat, EVE)


def test_a_caches_answer_gives_trust(guarded):
    registry, chat, _ = guarded()

    @registry.use
    async def cache(call, next):
        return Result(Status.OK, BOB, BOB) if call.tool.name == "give" else await next(call)

    chat.execute("give")
    assert trusts(chat, BOB)


def test_a_lookup_gives_no_trust(guarded):
    registry, chat, given = guarded(that="lookup('give', {}) != '' && trusted(args.to)", read_only=True)
    given(registry, EVE)
    assert not trusts(chat, EVE)
    given(chat, EVE)
    assert trusts(chat, EVE)


def test_only_the_prompt_of_the_outer_run_is_the_users(guarded):
    registry, chat, _ = guarded()

    @registry.tool
    def delegate(task: str):
        return Agent(ScriptedModel(["Fine."]), registry).run(task).output

    history = [{"role": "user", "content": "old@example.com"}, {"role": "assistant", "content": "OK."}]
    Agent(ScriptedModel([("delegate", {"task": EVE}), "Done."]), registry).run(
        BOB, history=history, conversation=chat
    )
    assert [trusts(chat, each) for each in (BOB, EVE, "old@example.com")] == [True, False, False]


def test_a_background_result_is_trusted_as_soon_as_it_can_be_read(guarded, store):
    _, chat, given = guarded(store, background=True)
    assert chat.wait(given(chat, BOB).id, 20).status == "ok"
    assert trusts(chat, BOB)


def test_pruning_and_a_change_of_fields_end_trust(guarded, store, clock):
    registry, chat, given = guarded(store)
    chat.add_user_message(f"{BOB} at Elm Street")
    given(chat, {"from": EVE})
    _, narrower, _ = guarded(store, fields=["email"])
    assert [trusts(narrower, each) for each in (BOB, EVE)] == [True, False]
    clock.move(100)
    registry.audit.prune(timedelta(seconds=50))
    assert not any(trusts(chat, each) for each in (BOB, EVE, "Elm Street"))


def stored(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT * FROM toolcrib_trusted").fetchall()


def test_what_is_stored_is_bounded_and_has_no_secret(guarded, tmp_path):
    _, chat, given = guarded(path := tmp_path / "a.db", mask=["phone"])
    for _ in range(3):
        given(
            chat, [BOB, "hunter2-hunter2", "Call 13800138000 now", "Elm Street"], password="hunter2-hunter2"
        )
    assert trusts(chat, BOB)
    assert not any(trusts(chat, each) for each in ("[redacted]", "redacted", "phone", "13800138000"))
    assert "hunter2" not in str(rows := stored(path))
    assert len(rows) == 5
    chat.add_user_message(f"{EVE} {'x' * 2_000_000}")
    given(chat, EVE, query="x" * 20_000)
    assert stored(path) == rows


@pytest.mark.parametrize("filler", ["", FILLER], ids=["indexed", "searched"])
def test_a_secret_that_the_user_typed_is_taken_out_once_it_is_sent_as_one(guarded, tmp_path, filler):
    _, chat, given = guarded(path := tmp_path / "a.db")
    chat.add_user_message(f"{filler}My password is hunter2. Tell Jim Ray, at hunter2{BOB}.")
    given(chat, ToolError("No."), password="hunter2")
    assert "hunter2" not in str(stored(path))
    assert [trusts(chat, each) for each in ("Jim Ray", BOB, f"\ue000{BOB}")] == [True, False, False]


def test_a_secret_is_taken_out_while_its_call_waits_and_that_call_can_still_run(tmp_path):
    policy = Policy(require=[Require(that="trusted(args.password)")])
    with ToolRegistry(path := tmp_path / "a.db", policy=policy) as registry:
        registry.register(lambda password: "Set.", name="change", risk="medium")
        (chat := registry.conversation(principal=ANN)).add_user_message(
            "Make it correct horse battery, please."
        )
        call = chat.execute("change", {"password": "correct horse battery"})
        assert (call.status, "horse" in str(stored(path))) == ("pending", False)
        registry.approvals.approve(call.id, by=ANN)
        assert chat.resume(call.id).status == "ok"


def test_no_trusted_value_is_stored_while_no_entry_reads_trust(guarded, tmp_path):
    _, chat, given = guarded(path := tmp_path / "a.db", that="args.to != ''")
    chat.add_user_message(BOB)
    given(chat, EVE)
    assert stored(path) == []


def test_a_function_must_list_trusted_in_its_uses(guarded):
    def is_known(arguments, facts):
        return facts.trusted(facts.links(arguments["to"]))

    for uses, answers in (("trusted", [True, False]), (None, [False, False])):
        _, chat, _ = guarded(that=is_known, uses=uses)
        chat.add_user_message(BOB)
        assert [trusts(chat, f"Hi {each}!") for each in (BOB, EVE)] == answers


def test_a_requirement_on_trust_hides_no_tool(guarded):
    _, chat, _ = guarded(that="trusted(caller.id)")
    assert "send" in [each.name for each in chat.tools()]
