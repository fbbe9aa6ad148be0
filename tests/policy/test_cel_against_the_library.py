"""Random expressions give what cel-expr-python gives. Their doubles are exact in binary."""

import random
import re
from contextlib import suppress
from decimal import Decimal

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from toolcrib import Policy, Require, ToolcribError, ToolRegistry

NO_ANSWER, REFUSED = "no answer", "refused at the start"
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
    "T": (
        "timestamp('2024-05-15T15:00:00Z');timestamp(args.at)",
        "(<T> + <P>);(<T> - <P>);(<P> + <T>);timestamp(<I> % 100000)",
    ),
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
    variables = {"args": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)}
    return cel.NewEnv(variables=variables, extensions=[each() for each in extensions])


def ours(texts):
    """Each as a variable of a policy, which a function reads."""
    answers, variables = dict.fromkeys(texts, REFUSED), {}
    for number, text in enumerate(answers):
        with suppress(ToolcribError):
            variables |= Policy(variables={f"v{number}": text}).variables

    def read(_, facts):
        for name, text in variables.items():
            try:
                value = facts.variables[name]
                answers[text] = float(value) if isinstance(value, Decimal) else value
            except Exception as error:
                if "UndecidedError" not in [each.__name__ for each in type(error).__mro__]:
                    raise
                answers[text] = NO_ANSWER
        return True

    entry = Require(that=read, uses=list(variables))
    with ToolRegistry(policy=Policy(variables=variables, require=[entry])) as registry:
        registry.register(lambda **arguments: None, name="act")
        assert registry.execute("act", ARGS).status == "ok"
    return answers


def theirs(library, text):
    try:
        result = library.compile(text).eval(data={"args": ARGS})
        return NO_ANSWER if result.type().name() == "ERROR" else result.plain_value()
    except RuntimeError:
        return REFUSED


@pytest.mark.parametrize("seed", range(2))
def test_an_expression_gives_the_same_value_or_fails_alike(library, seed):
    rng, answers = random.Random(seed), 0
    texts = [expression(rng, rng.choice("BBBBIIDSNLWMTPU"), rng.randint(1, 3)) for _ in range(750)]
    for text, mine in ours(texts).items():
        expected = theirs(library, text)
        assert mine == expected, text
        answers += expected not in (NO_ANSWER, REFUSED)
    assert 300 < answers < 700


def test_values_of_the_wrong_kind_never_get_another_answer_than_the_librarys(library):
    rng, compared = random.Random(0), 0
    for text, mine in ours([with_any_kinds(rng) for _ in range(1000)]).items():
        other = theirs(library, text)
        if mine not in (NO_ANSWER, REFUSED) and other not in (NO_ANSWER, REFUSED):
            assert mine == other, text
            compared += 1
    assert compared > 80
