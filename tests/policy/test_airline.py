"""Real conversations, in which a model broke an airline's written rules with valid calls."""

import json
from pathlib import Path

import pytest

from tests.support import data_path, read_jsonl, run_command
from toolcrib import Principal, ToolError, ToolRegistry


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


@pytest.fixture
def config(tmp_path):
    source = f"[sources.airline]\nfile = {json.dumps(str(data_path('airline/tools.json')))}\n"
    (path := tmp_path / "toolcrib.toml").write_text(
        Path(__file__).with_name("airline.toml").read_text() + source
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


def test_and_so_does_a_replay(config, breaches):
    report = json.loads(
        run_command(
            config.parent, "policy", "replay", data_path("airline/conversations.jsonl"), "--json"
        ).stdout
    )
    assert {call["id"] for entry in report["entries"] for call in entry["calls"]} == set(breaches)
    assert [report[key] for key in ("calls", "refused", "refused_that_took_effect")] == [577, 25, 21]
    assert not (config.parent / "toolcrib.db").exists()
