"""What the built-in masks miss, what they damage and what they cost, beside the `phonenumbers` library.

Personal values are generated in each usual form, and put in English, Chinese, CSV, URL and JSON surroundings.
One counts as found only if it is wholly replaced and nothing beside it changes. Harmless values are searched
a hundred to a text, and again each alone. One counts as damaged if any of it changes. Times are CPU time, the
best of three.

The library searches with the regions US and CN, since a mask is not told a region, and with its leniency
`VALID`. As a validator, it keeps those of our hits that are a valid number in either region.

    python benchmarks/masking.py [--count 100000] [--seed 1]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import time
import timeit
import uuid
from collections import Counter
from pathlib import Path

from toolcrib.engine.call.masking import Masker
from toolcrib.tools.definitions.personal_data import KINDS

# "#" is any digit, "N" is 2 to 9, "M" is 3 to 9, "D" is a date and "C" is the check character.
FORMS = {
    "phone": "1M#########|1M# #### ####|1M#-####-####|1M#.####.####|+861M#########|+86 1M# #### ####"
    "|0086-1M#########|010-N#######|(0755) N### ####|0571 N#######|0755—N#######|86-21-N#######"
    "|(N##) N##-####"
    "|(N##)N######|(N##) N## ####|(N##)-N##-####|N##-N##-####|N##.N##.####|N## N## ####|N## N##-####"
    "|N##/N##-####|1-N##-N##-####|+1 (N##) N##-####|+1N##N######|+1.N##.N##.####|+44 20 #### ####"
    "|+44 (0)20 #### ####|(+44) 20 #### ####|+33 6 ## ## ## ##|+33.6.##.##.##.##|+49 30/N######",
    "card": "4##############C|51## #### #### ###C|4###-####-####-###C|4###.####.####.###C|37## ###### ####C"
    "|37############C|62################C|62## #### #### #### ##C|62#### ############C",
    "cn_id": "110105D###C|440304 D ###C",
    "email": "ann##@example.com|a.b+#@mail.example.com.cn|1M#########@163.com|li_#@2x.com|josé#@example.es",
}
SURROUNDINGS = [
    *(
        "{}",
        "Reach {}.",
        "Reach me.{} is mine",
        "No.{}",
        "No. {}",
        "ref: {}, 3.5 stars",
        "({})",
        "<td>{}</td>",
    ),
    *("1. {}", "wait...{}", "2024-01-15 {}", "{}\n2024", "0.25 {} (1.5083608265421726)", "'{}'", "#{}"),
    *(
        "客户是{}，请联系",
        "号码：{}。",
        "（{}）",
        "1、{}；",
        "共3.5元，{}已登记",
        "1.{}\n2.李四",
        "张三{}李四",
    ),
    *("1.{0}\n3.{0}", "1.{}（张三）\n2.(none)"),
    *("7,{},12.50", "12.50,{},7", "1.5083608265421726;{};x", "a\t{}\t1", '"Ann","{}"', "| 1 | {} |"),
    *("https://example.com/a/{}?b=1", "https://example.com/?n={}&b=1", "card-{}", "user_{}.pdf"),
    *("20240115.{}.mp3", "6040bc3b-0734-4324-8267-657a3ba6d3f2:{}", "d41d8cd98f00b204e9800998ecf8427e {}"),
]
# What would be part of an address, and so cannot stand beside one.
PART_OF_AN_ADDRESS = re.compile(r"[A-Za-z\d_.-]\{0?\}|\{\}\.\w")
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {0x20: 0x3000}
HOSTILE = [
    "1",
    "1 ",
    "4111 ",
    "1.",
    "+1",
    "(1)",
    "a",
    "a@",
    "a@a.",
    "a.",
    "a-",
    "@2x.",
    "电话",
    "1.13812345678 ",
]


def personal(kind, form, chance):
    def fill(match):
        if match[0] == "D":
            return f"{chance.randint(1940, 2020)}{chance.randint(1, 12):02}{chance.randint(1, 28):02}"
        return str(chance.randint({"#": 0, "N": 2, "M": 3}[match[0]], 9))

    text = re.sub("[#NMD]", fill, form)
    digits = [int(each) for each in reversed(text) if each.isdigit()]
    if kind == "cn_id":
        return text.replace("C", "10X98765432"[sum(each * 2 << at for at, each in enumerate(digits)) % 11])
    total = sum(each if at % 2 else sum(divmod(2 * each, 10)) for at, each in enumerate(digits))
    return text.replace("C", str(-total % 10))


def personal_texts(chance, rounds):
    """The kind, the form, a text, and what it should become."""
    for kind, forms in FORMS.items():
        for form in forms.split("|") * rounds:
            for around in SURROUNDINGS:
                if kind == "email" and PART_OF_AN_ADDRESS.search(around):
                    continue
                value, right = personal(kind, form, chance), around.format(f"[{kind}]")
                yield kind, form, around.format(value), right
                yield kind, form, around.format(value.translate(WIDE)), right
                as_json = [
                    json.dumps({"a": [each]}, ensure_ascii=False) for each in (around.format(value), right)
                ]
                yield kind, form, *as_json


def harmless(chance):
    """For each family, a function that makes one value."""

    def number():
        return chance.choice((1, -1)) * 10 ** chance.uniform(-6, 9)

    def place():
        digits = chance.randint(4, 15)
        both = (f"{chance.uniform(-limit, limit):.{digits}f}" for limit in (90, 180))
        return chance.choice((",", ", ", " ")).join(both)

    def digest():
        length = chance.choice((24, 32, 40, 64, 128))
        return chance.choice(("", "0x", "sha256:")) + f"{chance.getrandbits(4 * length):0{length}x}"

    def file():
        version = ".".join(str(chance.randrange(30)) for _ in range(3))
        return chance.choice(("logo", "icon-24", "react")) + chance.choice(
            (
                "@2x.png",
                "@3x.webp",
                "@1.5x.min.jpg",
                "@2x-dark.svg",
                f"@{version}.tgz",
                f"@{version}-rc.final",
            )
        )

    return {
        "floats": lambda: repr(chance.choice((number(), chance.uniform(0, 10), chance.uniform(0, 1000)))),
        "fixed-point": lambda: f"{number():{chance.choice(('', '+', ','))}.{chance.randint(2, 20)}f}",
        "exponents": lambda: f"{number():.{chance.randint(6, 18)}e}",
        "coordinates": place,
        "UUIDs": lambda: chance.choice((str, str.upper))(
            str(uuid.UUID(int=chance.getrandbits(128), version=4))
        ),
        "hashes": digest,
        "file names": file,
        "part numbers": lambda: f"{chance.randrange(100, 1000)}-{chance.randrange(10**6, 10**7)}",
    }


def ambiguous(chance):
    """Harmless values of which some have exactly the form of a personal one."""
    return {
        "16-character hashes": lambda: f"{chance.getrandbits(64):016x}",
        "10-digit numbers": lambda: str(chance.randrange(10**9, 10**10)),
        "11-digit numbers": lambda: str(chance.randrange(10**10, 10**11)),
        "16-digit numbers": lambda: str(chance.randrange(10**15, 10**16)),
        "rows of 3 numbers": lambda: " ".join(str(int(10 ** chance.uniform(0, 5))) for _ in range(3)),
    }


def damaged(mask, make, count, together=100):
    found = []
    for _ in range(count // together):
        values = [make() for _ in range(together)]
        after = mask("\n".join(values)).split("\n")
        found += [old for old, new in zip(values, after, strict=True) if old != new]
    return found


def seconds(mask, text):
    return min(timeit.repeat(lambda: mask(text), timer=time.process_time, repeat=3, number=1))


def megabytes(chance):
    floats = harmless(chance)["floats"]
    rows = [
        {
            "id": n,
            "name": "Ann Lee",
            "call": personal("phone", "1M#########", chance),
            "score": float(floats()),
        }
        for n in range(15_000)
    ]
    texts = {
        "prose": "Order 4471 left on 3 May, and should be with you by Friday. " * 20_000,
        "Chinese": "订单4471已于5月3日发出，如有问题请拨打13812345678。" * 20_000,
        "floats": ",".join(floats() for _ in range(60_000)),
        "JSON": json.dumps(rows),
    }
    return {name: (text, len(text.encode()) / 1e6) for name, text in texts.items()}


def compare_with_library(count, seed):
    import phonenumbers as library

    regions, ours = ("US", "CN"), Masker([KINDS["phone"]]).text

    def alone(text):
        for region in regions:
            for match in reversed(list(library.PhoneNumberMatcher(text, region, max_tries=sys.maxsize))):
                text = f"{text[: match.start]}[phone]{text[match.end :]}"
        return text

    def is_valid(number, region):
        try:
            return library.is_valid_number(library.parse(number, region))
        except library.NumberParseException:
            return False

    checked = KINDS["phone"]._replace(is_valid=lambda hit: any(is_valid(hit, each) for each in regions))
    ways = {"patterns": ours, "library": alone, "validated": Masker([checked]).text}
    types, forms = library.PhoneNumberType, library.PhoneNumberFormat
    examples = [
        number
        for region in sorted(library.SUPPORTED_REGIONS)
        for kind in (types.FIXED_LINE, types.MOBILE)
        if (number := library.example_number_for_type(region, kind))
    ]

    def row(title, measure):
        print(f"{title:48}" + "".join(f"{measure(way):>12}" for way in ways.values()))

    def found(title, texts):
        row(f"{title}, of {len(texts)}", lambda way: sum(not re.search(r"\d", way(each)) for each in texts))

    print(f"\n{'phonenumbers ' + library.__version__:48}" + "".join(f"{name:>12}" for name in ways))
    for name in ("E164", "INTERNATIONAL", "RFC3966", "NATIONAL"):
        written = [library.format_number(each, getattr(forms, name)) for each in examples]
        found(f"its examples, {name}", written)
    found("NATIONAL after 'Phone: '", [f"Phone: {each}" for each in written])
    home = [each for each in examples if each.country_code in (1, 86)]
    found("NATIONAL in +1 and +86", [library.format_number(each, forms.NATIONAL) for each in home])
    valid = [library.format_number(each, forms.INTERNATIONAL) for each in examples]
    for title, around in (("Chinese", "请拨打{}谢谢"), ("a CSV row", "7,{},12.50")):
        right = around.format("[phone]")
        row(
            f"INTERNATIONAL in {title}, of {len(valid)}",
            lambda way, around=around, right=right: sum(way(around.format(each)) == right for each in valid),
        )
    chance = random.Random(seed)
    for name, make in (harmless(chance) | ambiguous(chance)).items():
        row(
            f"damaged {name}, of {count}",
            lambda way, make=make: chance.seed(seed) or len(damaged(way, make, count)),
        )
    for name, (text, _) in megabytes(chance).items():
        part = text[:50_000]
        size = len(part.encode()) / 1e6
        row(
            f"seconds a megabyte of {name}",
            lambda way, part=part, size=size: f"{seconds(way, part) / size:.2f}",
        )
    program = "import time; t = time.process_time(); import phonenumbers; print(time.process_time() - t)"
    taken = min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(3))
    size = sum(each.stat().st_size for each in Path(library.__file__).parent.rglob("*.py"))
    print(f"It imports in {taken * 1000:.0f} ms, and its source is {size / 1e6:.0f} MB.")


def measure(mask, count, seed):
    chance, totals, missed = random.Random(seed), Counter(), Counter()
    for kind, _, text, right in personal_texts(chance, 10):
        totals[kind] += 1
        missed[kind] += mask(text) != right
    for kind, total in totals.items():
        print(f"{kind}: {total - missed[kind]} found of {total}")
    for name, make in (harmless(chance) | ambiguous(chance)).items():
        found, alone = damaged(mask, make, count), damaged(mask, make, count, together=1)
        print(f"{name}: {len(found)} damaged of {count}, and {len(alone)} alone", *(found + alone)[:2])
    for name, (text, size) in megabytes(chance).items():
        print(f"{name}: {seconds(mask, text) / size:.2f} s a megabyte")
    for unit in HOSTILE:
        small, large = (seconds(mask, "13812345678 " + unit * (n // len(unit))) for n in (10**5, 10**6))
        print(f"{unit!r} repeated: {large:.2f} s a million characters, {large / small:.0f} times a tenth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    measure(Masker(list(KINDS.values())).text, options.count, options.seed)
    compare_with_library(options.count // 10, options.seed)
