"""Real conversations, in which a model broke an airline's written rules with valid calls."""

import json
from pathlib import Path

import pytest

from tests.in_process import run_in
from tests.support import data_path, read_jsonl
from toolcrib import Principal, ToolError, ToolRegistry
from toolcrib.testing import assert_policy

KINDS = ("certificate", "credit_card", "gift_card")


def is_allowed(tool, args, known):
    """The same seven rules in plain Python. `known` is the reservation as it was last read or changed."""
    if tool == "book_reservation":
        kinds = [each["payment_id"].rsplit("_", 1)[0] for each in args["payment_methods"]]
        most = {"certificate": 1, "credit_card": 1, "gift_card": 3}
        return (
            all(kinds.count(kind) <= limit for kind, limit in most.items()) and len(args["passengers"]) <= 5
        )
    if tool != "cancel_reservation" and not tool.startswith("update_"):
        return True
    if known is None:
        return False
    if tool == "cancel_reservation":
        is_recent = known["created_at"] >= "2024-05-14T15:00:00"
        is_flown = any(flight["date"] < "2024-05-15" for flight in known["flights"])
        return not is_flown and (known["cabin"] == "business" or known["insurance"] == "yes" or is_recent)
    if tool == "update_reservation_flights":
        wanted, booked = (
            [(f["flight_number"], f["date"]) for f in each["flights"]] for each in (args, known)
        )
        return known["cabin"] != "basic_economy" or wanted == booked
    if tool == "update_reservation_baggages":
        return args["total_baggages"] >= known["total_baggages"]
    return len(args["passengers"]) == len(known["passengers"])


@pytest.fixture(scope="module")
def conversations():
    return read_jsonl(data_path("airline/conversations.jsonl"))


@pytest.fixture(scope="module")
def breaches(conversations):
    """By each call that breaks a rule, whether it had taken effect."""
    found = {}
    for conversation in conversations:
        known = {}
        for place, call in enumerate(conversation["calls"], 1):
            args, is_ok = json.loads(call["arguments"]), not call["result"].startswith("Error")
            if not is_allowed(call["tool"], args, known.get(args.get("reservation_id"))):
                found[f"{conversation['id']}#{place}"] = is_ok
            elif is_ok and call["tool"].startswith(("get_reservation", "update_")):
                known[args["reservation_id"]] = json.loads(call["result"])
    assert (len(found), sum(found.values())) == (25, 21)
    return found


def source():
    return f"[sources.airline]\nfile = {json.dumps(str(data_path('airline/tools.json')))}\n"


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "toolcrib.toml").write_text(
        Path(__file__).with_name("airline.toml").read_text() + source()
    )
    return path


def test_the_rules_deny_what_a_plain_judge_denies(config, conversations, breaches):
    def recorded(**_):
        if call["result"].startswith("Error"):
            raise ToolError(call["result"])
        return call["result"]

    denied = set()
    with ToolRegistry.from_config(config) as registry:
        for tool in json.loads(data_path("airline/tools.json").read_text()):
            registry.bind_handler(tool["name"], recorded)
        for conversation in conversations:
            chat = registry.conversation(conversation["id"], principal=Principal(conversation["caller"]))
            for place, call in enumerate(conversation["calls"], 1):
                if chat.execute(call["tool"], call["arguments"]).status == "denied":
                    denied.add(f"{chat.id}#{place}")
    assert denied == set(breaches)


def test_a_replay_denies_what_a_plain_judge_denies(config, breaches):
    report = json.loads(
        run_in(
            config.parent,
            "policy",
            "replay",
            data_path("airline/conversations.jsonl"),
            "--json",
            "--error-prefix",
            "Error",
        ).stdout
    )
    assert {call["id"] for entry in report["entries"] for call in entry["calls"]} == set(breaches)
    assert [report[key] for key in ("calls", "refused", "refused_that_took_effect")] == [577, 25, 21]
    assert not (config.parent / "toolcrib.db").exists()


def person(membership):
    methods = {f"{kind}_{n}": {"source": kind} for kind in KINDS for n in range(4)}
    return {"membership": membership, "payment_methods": methods, "reservations": ["R1"]}


def case(membership, *calls, cabin="economy", insurance="no"):
    trip = {"user_id": "u", "cabin": cabin, "insurance": insurance, "passengers": [{}, {}]}
    return {
        "lookups": [
            {"tool": "get_user_details", "arguments": {"user_id": "u"}, "result": person(membership)},
            {"tool": "get_reservation_details", "arguments": {"reservation_id": "R1"}, "result": trip},
        ],
        "calls": [
            {"tool": tool, "arguments": arguments, "expect": expect} for tool, arguments, expect in calls
        ],
    }


def booking(expect, *, cabin="economy", bags=(0, 0), paid_with=("credit_card_0",)):
    arguments = {
        "user_id": "u",
        "origin": "JFK",
        "destination": "SEA",
        "flight_type": "one_way",
        "cabin": cabin,
    }
    arguments |= {"flights": [], "insurance": "no", "total_baggages": bags[0], "nonfree_baggages": bags[1]}
    arguments["passengers"] = [{"first_name": "Mia", "last_name": "Li", "dob": "1990-04-05"}] * 2
    arguments["payment_methods"] = [{"payment_id": each, "amount": 1} for each in paid_with]
    return "book_reservation", arguments, expect


def more_bags(expect, total, paid, payment="gift_card_0"):
    arguments = {
        "reservation_id": "R1",
        "total_baggages": total,
        "nonfree_baggages": paid,
        "payment_id": payment,
    }
    return "update_reservation_baggages", arguments, expect


def certificate(expect, amount):
    return "send_certificate", {"user_id": "u", "amount": amount}, expect


def test_rules_on_bags_payment_and_compensation_can_be_written(config):
    config.write_text(Path(__file__).with_name("airline_money.toml").read_text() + source())
    cases = [
        case(
            tier,
            booking("ok", cabin=cabin, bags=(7, 7 - 2 * free)),
            booking("denied", cabin=cabin, bags=(7, 6 - 2 * free)),
        )
        for tier, allowance in {"regular": (0, 1, 2), "silver": (1, 2, 3), "gold": (2, 3, 3)}.items()
        for cabin, free in zip(("basic_economy", "economy", "business"), allowance, strict=True)
    ]
    gifts = [f"gift_card_{n}" for n in range(4)]
    cancelled = ("cancel_reservation", {"reservation_id": "R1"}, "ok")
    cases += [
        case("silver", more_bags("ok", 5, 1), more_bags("denied", 5, 0), more_bags("denied", 3, 1)),
        case(
            "silver", more_bags("denied", 5, 1, "certificate_0"), more_bags("denied", 5, 1, "credit_card_9")
        ),
        case("gold", booking("ok", paid_with=["certificate_0", "credit_card_0", *gifts[:3]])),
        case("gold", *(booking("denied", paid_with=[f"{kind}_0", f"{kind}_1"]) for kind in KINDS[:2])),
        case("gold", booking("denied", paid_with=gifts), booking("denied", paid_with=["credit_card_9"])),
        case("regular", certificate("denied", 200)),
        case("regular", certificate("ok", 200), certificate("denied", 150), insurance="yes"),
        case("regular", certificate("ok", 200), cabin="business"),
        case("gold", certificate("denied", 100), cancelled, certificate("ok", 100)),
    ]
    (file := config.with_name("cases.json")).write_text(json.dumps(cases))
    report = assert_policy(config, file)
    assert (report.checked, report.undecided, report.unexercised) == (35, [], [])
