"""What `trusted` costs a call, and whether that grows with what the conversation trusts.

Times are wall-clock medians of whole calls, taken in turns.

    python benchmarks/trust.py [--postgres URL]
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from toolcrib import Policy, Principal, Require, Rule, ToolRegistry

ANN = Principal("ann")
POLICY = Policy(
    require=[
        Require(tool="send", that="trusted(args.to)"),
        Require(tool="other", that="!trusted(args.to)"),
        Require(tool="plain", that="args.to != ''"),
    ],
    rules=[Rule(tool="mail", when="!trusted(args.to) || !trusted(links(args.body))", remember=["to"])],
)
HAN = [chr(code) for code in range(0x4E00, 0x5A00)]


def registry_on(store):
    registry, book = ToolRegistry(store, policy=POLICY), []
    registry.register(lambda: book, name="contacts", description="", trusted_fields=["*"])
    for name in ("send", "other", "plain", "mail"):
        registry.register(lambda to, body="": "sent", name=name, description="")
    return registry, book


def medians(*works, rounds=300):
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(each) * 1e6 for each in times]


def sending(chat, tool, status, **arguments):
    def work():
        assert chat.execute(tool, arguments).status == status

    return work


def growth(registry, book, rng):
    def in_one_result(chat, values):
        book[:] = values
        chat.execute("contacts")

    def in_one_message(chat, values):
        chat.add_user_message(", ".join(values))

    def in_a_result_each(chat, values):
        for each in values:
            in_one_result(chat, [each])

    def in_a_message_each(chat, values):
        for each in values:
            chat.add_user_message(f"Add {each}.")

    kinds = {
        "addresses": lambda: f"{rng.randbytes(5).hex()}@example.com",
        "Chinese names": lambda: "".join(rng.choices(HAN, k=3)),
    }
    print("With 10 and with 10,000 values, in µs: a value that is trusted, one that is not, and a denial")
    for kind, make in kinds.items():
        for give in (in_one_result, in_one_message, in_a_result_each, in_a_message_each):
            chats = [registry.conversation(principal=ANN) for _ in range(2)]
            values = [make() for _ in range(10_000)]
            give(chats[0], values[5000:5010])
            give(chats[1], values)
            figures = []
            for tool, status, to in (
                ("send", "ok", values[5005]),
                ("other", "ok", make()),
                ("send", "denied", make()),
            ):
                few, many = medians(*(sending(each, tool, status, to=to) for each in chats), rounds=100)
                figures.append(f"{few:7.0f} {many:7.0f} ({many / few:.2f})")
            print(f"  {kind + ' ' + give.__name__.replace('_', ' '):<34}", *figures)


def megabyte(registry, rng):
    makers = {
        "English": lambda: " ".join(rng.randbytes(rng.randint(1, 4)).hex() for _ in range(170_000)),
        "Chinese": lambda: "，".join("".join(rng.choices(HAN, k=9)) for _ in range(35_000)),
        "addresses": lambda: " ".join(f"{rng.randbytes(5).hex()}@example.com" for _ in range(44_000)),
    }
    print("A megabyte of user text, in ms: to add it, a call that is trusted by its end, one that is denied")
    for kind, make in makers.items():
        chats = [registry.conversation(principal=ANN) for _ in range(7)]
        waiting, text = list(chats), f"{make()} bob@example.com."
        [adding] = medians(lambda: waiting.pop().add_user_message(text), rounds=7)  # noqa: B023
        works = [sending(chats[0], "send", "ok", to="bob@example.com")]
        works += [sending(chats[0], "send", "denied", to="ob@example.com")]
        print(f"  {kind:<12}", *(f"{each / 1000:6.1f}" for each in (adding, *medians(*works, rounds=7))))


def calls(registry, book):
    chat, body = registry.conversation(principal=ANN), "Hello Bob, see https://example.com/a for the plan. "
    chat.add_user_message(f"Tell bob@example.com: {body}")
    registry.approvals.approve(chat.execute("mail", {"to": "eve@example.net"}).id, by=ANN)
    book[:] = [{"name": f"Person {n}", "email": f"p{n}@example.com"} for n in range(5)]
    rows = {
        "a requirement with no trusted()": ("plain", {"to": "bob@example.com"}),
        "trusted(args.to)": ("send", {"to": "bob@example.com"}),
        "and the links of a short mail": ("mail", {"to": "bob@example.com", "body": body}),
        "and those of 20 KB": ("mail", {"to": "bob@example.com", "body": body * 400}),
        "remembered": ("mail", {"to": "eve@example.net"}),
        "five contacts with trusted fields": ("contacts", {}),
    }
    print("One call, in µs: sync, async")
    loop = asyncio.new_event_loop()
    for title, (tool, arguments) in rows.items():
        figures = medians(
            sending(chat, tool, "ok", **arguments),
            lambda: loop.run_until_complete(chat.aexecute(tool, arguments)),  # noqa: B023
        )
        print(f"  {title:<34}", *(f"{each:7.0f}" for each in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--postgres", metavar="URL")
    store, rng = parser.parse_args().postgres, random.Random(27)
    with tempfile.TemporaryDirectory() as folder:
        registry, book = registry_on(store or Path(folder) / "toolcrib.db")
        with registry:
            calls(registry, book)
            megabyte(registry, rng)
            growth(registry, book, rng)


if __name__ == "__main__":
    main()
