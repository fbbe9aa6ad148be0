"""Random expressions give what cel-expr-python gives. Their doubles are exact in binary."""

import random
import re
from datetime import UTC, datetime

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from toolcrib import ToolcribError
from toolcrib.policy.cel.frame import Frame
from toolcrib.policy.cel.functions import exported
from toolcrib.policy.cel.values import UndecidedError
from toolcrib.policy.conditions import from_cel

NO_ANSWER, REFUSED = "no answer", "refused at the start"
NOW = datetime(2024, 5, 15, 15, tzinfo=UTC)
ARGS = {
    "i": 7,
    "j": -3,
    "big": 2**62,
    "x": 2.5,
    "y": -0.25,
    "s": "退款 now",
    "t": "ann",
    "yes": True,
    "ints": [3, 1, 2, 3],
    "texts": ["bob", "ann", "小王"],
    "map": {"a": 1, "b": 2},
    "at": "2024-05-14T08:30:00+08:00",
}
# By type: the leaves, and the forms. A letter in <> is an expression of that type.
GRAMMAR = {
    "I": (
        "0;1;2;-5;40;args.i;args.j;args.big;args.map.a;args.map.missing;args.missing",
        "(<I> + <I>);(<I> - <I>);(<I> * <I>);(<I> % (<I> + 0));-(<I>);size(<S>);<L>.size();size(<M>);"
        "<L>[<I>];<M>[<S>];"
        "int(<D>);int(string(<I>));int(<U>);math.abs(<I>);math.sign(<I>);math.greatest(<I>, <I>, <I>);"
        "math.least(<L> + [9]);<S>.indexOf(<S>);<O>.orValue(<I>);<O>.value();(<B> ? <I> : <I>);"
        "<T>.getHours();"
        "<T>.getDayOfWeek('Asia/Shanghai');<P>.getMinutes();int(<T>);cel.bind(v, <I>, v + v * <I>);"
        "cel.bind(v, <I>, cel.bind(v, v + 1, v) - v);math.bitAnd(<I>, <I>)",
    ),
    "U": ("0u;3u;18446744073709551615u", "(<U> + <U>);(<U> - <U>);(<U> * <U>);uint(<I>)"),
    "D": (
        "0.5;2.0;-1.75;args.x;args.y",
        "(<D> + <D>);(<D> - <D>);(<D> * <D>);(<D> / 4.0);-(<D>);double(<I> % 100);double('1.5e1');"
        "math.ceil(<D>);"
        "math.floor(<D>);math.round(<D>);math.trunc(<D>);math.abs(<D>);math.sign(<D>);math.least(<D>, <D>)",
    ),
    "S": (
        "'';'a';'b';'Ann';'退款';args.s;args.t",
        "(<S> + <S>);<S>.lowerAscii();<S>.upperAscii();<S>.trim();<S>.substring(<I>);<S>.charAt(<I>);"
        "<S>.replace('n', <S>);<W>.join('-');<W>[<I>];<S>.reverse();string(<B>);string(bytes(<S>));"
        "strings.quote(<S>)",
    ),
    "N": ("'7'", "string(<I>);string(<D> + 1.0);string(<T>);string(<P>);'%s: %d'.format([<S>, <I>])"),
    "L": (
        "[1];[2, 0];args.ints",
        "[<I>, <I>];(<L> + <L>);<L>.map(e, e * <I>);<L>.filter(e, e > <I>);<L>.map(e, e != <I>, e + 1);"
        "<L>.sort();"
        "<L>.sortBy(e, -e);<L>.distinct();<L>.reverse();<L>.slice(<I>, <I>);[<L>, <L>].flatten();"
        "lists.range(<I> % 5);[?optional.ofNonZeroValue(<I>), <I>];<W>.map(w, size(w));"
        "<L>.map(e, <L>.filter(f, f < e).size())",
    ),
    "W": (
        "args.texts;['a']",
        "[<S>, <S>];<S>.split(' ');<W>.sort();<M>.map(k, k).sort();<W>.filter(w, w < <S>)",
    ),
    "M": ("args.map;{'a': 5}", "{'a': <I>, 'c': <I>};{?'a': optional.ofNonZeroValue(<I>), 'z': 1}"),
    "O": (
        "optional.of(1);args.?i;args.?missing",
        "optional.of(<I>);optional.ofNonZeroValue(<I>);<M>.?a;<M>[?<S>];<L>[?<I>];<L>.first();<L>.last();"
        "<O>.or(<O>);<O>.optMap(o, o + <I>);<O>.optFlatMap(o, <L>[?o]);args.?map.b;args.?missing.b",
    ),
    "T": ("now;timestamp(args.at)", "(<T> + <P>);(<T> - <P>);(<P> + <T>);timestamp(<I> % 100000)"),
    "P": ("duration('90m');duration('-1.5s')", "(<T> - <T>);(<P> + <P>);(<P> - <P>)"),
    "B": (
        "true;false;args.yes;args.missing;has(args.i);has(args.map.z)",
        "(<B> && <B>);(<B> || <B>);!(<B>);(<B> ? <B> : <B>);(<I> in <L>);(<S> in <W>);(<S> in <M>);"
        "has(<M>.a);"
        "<S>.contains(<S>);<S>.startsWith(<S>);<S>.endsWith(<S>);<S>.matches('^[a-z]+$');<O>.hasValue();"
        "<L>.all(e, <L>[e] >= <I>);<L>.exists(e, 6 % e == <I>);<L>.exists_one(e, e == <I>);"
        "<M>.all(k, k != <S>);"
        "(dyn(<I> % 99) < <D>);(dyn(<D>) == <I> % 99);(type(<I>) == int);(type(<D>) == double);"
        "(type(<L>) == list);"
        "(type(<U>) == uint);(type(<T>) == google.protobuf.Timestamp);math.isNaN(<D>);(dyn(<S>) == null);"
        + ";".join(f"(<{kind}> {test} <{kind}>)" for kind in "IUDSTPB" for test in ("<", ">=", "=="))
        + ";"
        + ";".join(f"(<{kind}> != <{kind}>)" for kind in "LWMO"),
    ),
}


def expression(rng, kind, depth):
    leaves, forms = GRAMMAR[kind]
    text = rng.choice((forms if depth and rng.random() < 0.85 else leaves).split(";"))
    for each in GRAMMAR:
        while f"<{each}>" in text:
            text = text.replace(f"<{each}>", f"({expression(rng, each, depth - 1)})", 1)
    return text


def with_any_kinds(rng):
    form = rng.choice(GRAMMAR[rng.choice("BBBIDSL")][1].split(";"))
    return re.sub("<[A-Z]>", lambda _: f"dyn({expression(rng, rng.choice('IUDSNLWMTPB'), 0)})", form)


@pytest.fixture(scope="module")
def library():
    extensions = ext_bindings.ExtBindings, ext_lists.ExtLists, ext_math.ExtMath
    extensions += ext_optional.ExtOptional, ext_strings.ExtStrings
    variables = {"args": cel.Type.Map(cel.Type.STRING, cel.Type.DYN), "now": cel.Type.TIMESTAMP}
    return cel.NewEnv(variables=variables, extensions=[each() for each in extensions])


def ours(text):
    try:
        return exported(
            from_cel(text, "value").evaluate(Frame({}, ARGS, None, None, NOW)), int, may_round=True
        )
    except UndecidedError:
        return NO_ANSWER
    except ToolcribError:
        return REFUSED


def theirs(library, text):
    try:
        result = library.compile(text).eval(data={"args": ARGS, "now": NOW})
        return NO_ANSWER if result.type().name() == "ERROR" else result.plain_value()
    except RuntimeError:
        return REFUSED


@pytest.mark.parametrize("seed", range(3))
def test_it_gives_the_same_value_or_fails_alike(library, seed):
    rng, answers = random.Random(seed), 0
    for _ in range(750):
        text = expression(rng, rng.choice("BBBBIIDSNLWMTPU"), rng.randint(1, 3))
        expected = theirs(library, text)
        assert ours(text) == expected, text
        answers += expected not in (NO_ANSWER, REFUSED)
    assert 400 < answers < 740


def test_values_of_the_wrong_kind_never_get_another_answer_than_the_librarys(library):
    rng, compared = random.Random(0), 0
    for _ in range(2000):
        text = with_any_kinds(rng)
        mine, other = ours(text), theirs(library, text)
        if mine not in (NO_ANSWER, REFUSED) and other not in (NO_ANSWER, REFUSED):
            assert mine == other, text
            compared += 1
    assert compared > 200
