import inspect
import multiprocessing
import re
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import StrEnum
from uuid import UUID

import pytest

from toolcrib import DefinitionError, Policy, Principal, Quota, Require, ToolcribError, ToolRegistry

Level = StrEnum("Level", ["high"])
THEN = "timestamp('2024-05-15T15:00:00Z')"
ATTRIBUTES = {
    "set": {"a"},
    "id": UUID(int=1),
    "day": date(2024, 5, 1),
    "level": Level.high,
    "other": object(),
}
ATTRIBUTES |= {
    "at": datetime(2024, 5, 15, 15, tzinfo=UTC),
    "ordered": OrderedDict(a=1, unread=Decimal("NaN")),
}
FLIGHTS = [{"number": "H1", "date": "2024-05-20", "price": 10}, {"number": "H2", "date": "2024-05-14"}]


def taking(**kinds):
    """A handler with these parameters, or else with any."""

    def refund(**arguments): ...

    parameters = [
        inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, annotation=k) for n, k in kinds.items()
    ]
    refund.__signature__ = inspect.Signature([*parameters, *inspect.signature(refund).parameters.values()])
    refund.__annotations__ = kinds
    return refund


@contextmanager
def guarded(text, **kinds):
    entry = Require(tool="refund", that=text, after="look" if "earlier" in text else None)
    with ToolRegistry(policy=Policy(require=[entry], threshold="never")) as registry:
        registry.register(lambda order: {"total": Decimal("1201.00"), "flights": FLIGHTS}, name="look")
        registry.register(taking(**kinds), risk="high", labels="money")
        yield registry


def judge(text, attributes=ATTRIBUTES, **args):
    """True, False, or why it is undecided."""
    kinds = {name: Decimal for name, each in args.items() if isinstance(each, Decimal)}
    with guarded(text, **kinds) as registry:
        chat = registry.conversation(principal=Principal("小王", ["support"], attributes))
        chat.execute("look", {"order": "A7"})
        result = chat.execute("refund", args | {name: str(args[name]) for name in kinds})
        assert result.status in ("ok", "denied"), result.text
        return registry.audit.get(result.id).detail or result.status == "ok"


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("amount", [600, 600.0, 600.5, Decimal("600.00"), Decimal("600.50")])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("args.n > 100", lambda n: True),
        ("args.n + 1 > 601.2", lambda n: n > 600),
        ("args.n * 2 < earlier.result.total", lambda n: n == 600),
        ("args.n == 600 && args.n in [1, 600.0]", lambda n: n == 600),
        ("size([1]) + args.n - 0.5 == 601", lambda n: n > 600),
        ("args.n % 2 == 0", lambda n: n == 600),
        ("args.n / 16.0 >= 37.5", lambda n: True),
        ("math.ceil(args.n) > 600 && math.round(args.n) == 601.0", lambda n: n > 600),
        ("[601, args.n, 0.5].sort()[1] == args.n", lambda n: True),
        ("[601, args.n].sortBy(x, -x)[0] == 601", lambda n: True),
        ("math.greatest(args.n, 600) > 600 && -args.n < -600", lambda n: n > 600),
        ("double(args.n) > 600", lambda n: n > 600),
    ],
)
def test_every_kind_of_number_works_alike(text, expected, amount):
    assert judge(text, n=amount) is expected(amount)


@pytest.mark.parametrize(
    ("text", "args"),
    [
        ("args.a + args.b <= 0.3 && 0.1 + 0.2 == 0.3", {"a": 0.1, "b": Decimal("0.2")}),
        (
            "args.a > 1 && args.b > 1 && args.c > 1",
            {"a": 2**64, "b": 1e17, "c": Decimal("1.00000000000000000001")},
        ),
        ("args.a * 1.1 <= 500 && args.a + 10 > 43.3 && args.a / 3.0 * 3 == args.a", {"a": 100 / 3}),
        (
            "int(args.a / 10.0) * 10 == 20 && args.a / double(args.b) == 2.5 && 10 / 2 == 5",
            {"a": 25, "b": 10},
        ),
        ("math.bitNot(5u) > 5u && type(math.bitShiftLeft(1u, 63)) == uint // A comment.", {}),
        ("sum(args.a + [args.b]) == 0.6 && sum([]) == 0", {"a": [0.1, 0.3], "b": Decimal("0.2")}),
        (
            "args.?a.optMap(n, size(n)).orValue(0) == 2 && !args.?b.optFlatMap(n, n.?c).hasValue()",
            {"a": "退款"},
        ),
        (
            "args.b - args.a == duration('3h') && args.a + duration('3h') == args.b && args.a < now",
            {"a": "2024-05-15T09:00:00+08:00", "b": "2024-05-15T04:00:00Z"},
        ),
        ("args.a.all(x, args.a.exists_one(y, x == y))", {"a": list(range(500))}),
        (
            "size(args.a.filter(x, x.endsWith('0')).map(x, x + '!').distinct()) == 20000",
            {"a": list(map(str, range(200_000)))},
        ),
        ("args.a != 9007199254740992 && args.a - 1 == 9007199254740992", {"a": 2**53 + 1}),
        ("args.a != double(args.b) && args.a > 0.5", {"a": 2**63 + 1, "b": 2**63}),
        ("args.a[0] == 1 && args.a[args.i] == 2 && size(args.a) < 2.5", {"a": [1, 2], "i": 1.0}),
        ("args.a + args.a == 'xx' && args.b + args.b == [1, 1]", {"a": "x", "b": [1]}),
        ("size('退款') == 2 && args['订单号'].startsWith('单') && caller.id == '小王'", {"订单号": "单7"}),
        ("'support' in caller.roles && tool.risk == 'high' && 'money' in tool.labels", {}),
        ("caller.tenant == null && caller['id'] == caller.id", {}),
        ("'a' in caller.attributes.set && caller.attributes.id.endsWith('01')", {}),
        (f"caller.attributes.day < '2024-06' && caller.attributes.at == {THEN}", {}),
        ("caller.attributes.level == 'high' && caller.attributes.ordered.a == 1", {}),
        (f"{THEN} - timestamp('2024-05-14T15:00:00Z') == duration('24h') && now > {THEN}", {}),
        (f"{THEN}.getHours('Asia/Shanghai') == 23", {}),
        ("has(args.a) && !has(args.b) && args.?b.orValue(1) == 1 && 'a' in args", {"a": 2**80}),
        ("size(args) == 2 && args.a == 1", {"a": 1, "b": 2}),
        ("args.a.all(tool, tool.role == 1 && tool.name == 2)", {"a": [{"role": 1, "name": 2}]}),
        ("earlier.result.flights.exists_one(f, f.date < '2024-05-15')", {}),
        ("earlier.result.flights.map(f, {'n': f.number}) == args.a", {"a": [{"n": "H1"}, {"n": "H2"}]}),
        ("size(args.a.filter(p, p.startsWith('gift'))) == 1", {"a": ["gift_1", "card"]}),
        ("type(args.a) == string && args.a.lowerAscii().matches('^a+$')", {"a": "AA"}),
        ("cel.bind(r, earlier.args, r.order == 'A7') && double('0.1') * 3 <= 0.3", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_conditions_that_hold(text, args):
    assert judge(text, **args) is True


@pytest.mark.parametrize(
    ("text", "value", "cause"),
    [
        ("args.b > 1", 1, "args.b is missing"),
        ("args.a > 1", "secret", "wrong type"),
        ("{'a': true}[args.a]", "secret", "missing"),
        ("args.a", "secret", "true or false"),
        ("args.a == 'x'", "x\0secret", "NUL"),
        ("caller.attributes.other != 1", 1, "cannot read"),
        ("args.a * args.a > 1", 2**40, "too large"),
        ("1 % args.a > 1", 0, "out of range"),
        ("args.a - args.a < duration('1h')", "2024-05-15T10:00:00", "wrong type"),
        ("args.a[3] == 1", ["secret"], r"args.a\[3\] is missing"),
        ("double(args.a) > 1", "1" * 1_000_000 + "x", "wrong type"),
        ("args.a.replace('x', args.a) != ''", "x" * 50_000, "budget"),
        ("args.a.all(x, args.a[0] <= args.a[0])", ["z" * 200_000] + ["a"] * 5000, "budget"),
        ("size(lists.range(args.a)) > 0", 10**12, "budget of 1,000,000 steps"),
        ("args.a.all(x, args.a.exists_one(y, x == y))", list(range(1100)), "budget of 1,000,000 steps"),
        ("args.a.all(x, x in args.a)", [str(n) for n in range(20_000)], "budget of 1,000,000 steps"),
        *[
            ("!inside(args.a, '/srv')", path, "absolute")
            for path in (
                "secret",
                "~/secret",
                "/srv/..\\secret",
                "//srv/secret",
                "",
                "C:/secret",
                "/srv/a/..",
            )
        ],
        *[
            ("host(args.a) != 'a.test'", url, "plainly")
            for url in (
                *("https://a.test@b.test", "https://a.test\\.b.test", "https://a.test./", "a.test"),
                *("https://a.te\tst", "https://a%2etest", "https://a。test", "https://faß.test"),
                *("http://0x7f.1", "http://2130706433", "http://127.0.0.01", "http://[::ffff:7f00:1]"),
                *("https:///a.test", "https://ａ.test", "https://a.test:x"),
            )
        ],
    ],
    ids=lambda value: str(value)[:40].encode("ascii", "replace").decode().replace("\0", ""),
)
def test_doubt_is_undecided_and_shows_no_value(text, value, cause):
    why = judge(text, a=value)
    assert re.search(cause, why)
    assert "secret" not in why


@pytest.mark.parametrize(
    ("text", "value", "cause"),
    [
        ("caller.attributes.a.matches('x')", "secret\ud800", "wrong type"),
        ("caller.attributes.a > 1", float("nan"), "not finite"),
        ("caller.attributes.a + 1 > 1", Decimal("1e999999999"), "too large"),
    ],
    ids=["surrogate", "nan", "huge"],
)
def test_an_attribute_that_no_argument_could_be_is_undecided(text, value, cause):
    why = judge(text, {"a": value})
    assert cause in why
    assert "secret" not in why


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *[(path, True) for path in ("/srv/docs", "/srv//docs/./文档", "/srv/docs/a..b")],
        *[(path, False) for path in ("/srv/docs2", "/", "/srv/Docs/a")],
    ],
)
def test_inside_compares_whole_folder_names(path, expected):
    assert judge("inside(args.a, '/srv/docs/')", a=path) is expected


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("HTTPS://A.Test:8443/x@b.test", "a.test"),
        ("https://a.test#@b.test", "a.test"),
        ("https://例子.中国/退款", "xn--fsqu00a.xn--fiqs8s"),
        ("http://127.0.0.1", "127.0.0.1"),
        ("http://[0:0::1]:80/", "::1"),
    ],
)
def test_host_gives_lower_case_ascii(url, name):
    assert judge("host(args.a) == args.b", a=url, b=name) is True


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("args.a >", "Syntax error"),
        ("", "not valid CEL"),
        ("amount > 1", "The variables are"),
        ("within(args.a)", "within"),
        ("args.订单号 == 1", "in ASCII"),
        ("'a' in caller.role", "Did you mean caller.roles"),
        ("has(caller.tenant)", "caller.tenant != null"),
        ("has(tool.nope)", "name, risk, labels"),
        ("caller.roles == 'admin'", "no matching overload"),
        ("earlier.result.total > 1", "Add after"),
        ("args.a + 1", "true or false"),
        ("caller.id", "true or false"),
        (
            "args.a / 10 * 10 == args.a",
            r"Write args.a / 10.0 for the exact quotient, or int\(args.a / 10.0\)",
        ),
        ("(args.a + 1) / args.b > 1", r"Write \(args.a \+ 1\) / double\(args.b\)"),
        ("7 / 2 == 3", "drops the remainder"),
        ("lookup(args.a, {}).ok", "written out"),
        ("size(calls([args.a])) > 0", "written out"),
        ("size(calls([])) > 0", "written out"),
        ("args.a % 0 > 1", "zero"),
        ("now > timestamp('2024-05-15')", "zone"),
        ("now - now > duration('2d')", "hours"),
        ("args.a.matches('(')", "regular expression"),
        ("inside(args.a, 'docs')", "absolute"),
        ("tool.risk == 'hgih'", "never 'hgih'"),
        ("tool.risk in ['medium', 'High']", "never 'High'"),
        ("tool.risk >= 'medium'", "Write tool.risk in"),
        pytest.param("(" * 5000 + "true" + ")" * 5000, "recursion limit", id="deep"),
        pytest.param(" || ".join(["args.a == 1"] * 2000), "20,000 characters", id="long"),
    ],
)
def test_mistakes_are_found_at_start(text, remedy):
    with pytest.raises(ToolcribError, match=remedy):
        Policy(require=[Require(that=text)])


def test_a_quotas_limit_is_an_exact_decimal():
    def status(at_most, a, amount):
        with ToolRegistry(policy=Policy(quotas=[Quota(sum="amount", at_most=at_most)])) as registry:
            registry.register(taking())
            return registry.execute("refund", {"a": a, "amount": amount}).status

    for at_most, a, limit in (("args.a", 80.1, "80.1"), ("args.a * 3", 0.1, "0.3")):
        assert [status(at_most, a, each) for each in (limit, f"{limit}{'0' * 20}1")] == ["ok", "rate_limited"]
    assert {status("args.a", wrong, 0) for wrong in (True, "80", None)} == {"denied"}
    with pytest.raises(ToolcribError, match="a number"):
        Quota(at_most="args.a > 1")


@pytest.mark.parametrize("lacking", list("abcg单efd"))
def test_a_tool_must_have_the_arguments_that_a_condition_reads_without_testing_for_them(lacking):
    that = (
        "has(args.a) && 'b' in args && has(args['单'].x) && args.?c.orValue(1) == earlier.args.d"
        " && 'x' in args.e && args.f.all(args, args.g)"
    )
    parameters = {"type": "object", "properties": {name: {} for name in "abcg单efd" if name != lacking}}
    name, expected = (
        "look" if lacking == "d" else "refund",
        pytest.raises(DefinitionError, match=f"'{lacking}'"),
    )
    with (
        ToolRegistry(policy=Policy(require=[Require(tool="refund", after="look", that=that)])) as registry,
        nullcontext() if lacking in "abcg" else expected,
    ):
        assert registry.register({"name": name, "description": "", "parameters": parameters}).name == name


def test_threads_share_an_expression():
    with guarded("[args.a].all(each, each + 0.5 == args.b)") as registry, ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda a: registry.execute("refund", {"a": a, "b": a + a % 2 / 2}), range(400))
        assert [each.status for each in results] == ["denied", "ok"] * 200


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_an_expression_survives_a_fork():
    text = "args.a + 0.5 == 1.5 && 'A'.lowerAscii() == 'a'"
    assert judge(text, a=1) is True

    def check():
        assert judge(text, a=1) is True

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_texts_that_hold_numbers_are_never_put_in_the_wrong_order():
    assert "double()" in judge("args.a <= args.b", a="100", b="80.00")
    assert judge("double(args.a) <= double(args.b)", a="100", b="80.00") is False
    assert judge("args.a <= args.b && args.b < '90'", a="70", b="80.00") is True
    assert judge("args.a < args.b", a="2024-05-01", b="2024-10-01") is True


def test_nested_comparisons_do_not_multiply():
    assert judge("(" * 14 + "args.t" + " < args.t ? args.t : args.t)" * 14 + " == args.t", t="a") is True
