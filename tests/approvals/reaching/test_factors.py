import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyotp
import pytest

from tests.approvals.reaching.desk import SETTINGS, Desk, FactorError
from tests.approvals.reaching.devices import URL, Passkey
from tests.store.by_hand import editor
from tests.store.marks import sqlite_only
from toolcrib import ApprovalError, Policy, Rule

POLICY = Policy(expires_seconds=10**6, rules=[Rule(risk="high", second_factor=True)])


@pytest.fixture
def desk(shop):
    return Desk(shop(policy=POLICY))


@contextmanager
def refused(why):
    with pytest.raises(FactorError) as caught:
        yield
    assert caught.value.reason.code == why


def code_in(text):
    return re.search(r"\b\d{6}\b", text)[0]


def last_code(gateway):
    return code_in(gateway.posts[-1].json["message"])


def race(attempts):
    def outcome(attempt):
        try:
            return attempt().status
        except FactorError as error:
            return error.reason.code

    with ThreadPoolExecutor(len(attempts)) as pool:
        return list(pool.map(outcome, attempts))


def test_only_a_proof_gets_past_the_policy(desk, effects):
    ann, id = desk.person(), desk.ask()
    code = desk.app(ann)()
    with pytest.raises(ApprovalError, match="second factor"):
        desk.registry.approvals.approve(id, by=ann.principal)
    for kind in ("", "code", "passkey", "password"):
        with pytest.raises(FactorError):
            desk.factors.approve(ann, id, kind, code, url=URL)

    full_width = "".join(chr(ord(digit) + 0xFEE0) for digit in code)
    approval = desk.factors.approve(ann, id, "authenticator", f"{full_width[:3]} {full_width[3:]}")

    assert [(each.by, each.second_factor) for each in approval.decisions] == [("user:ann", "authenticator")]
    events = [(each.kind, each.detail) for each in desk.registry.audit.events(call_id=id)]
    assert events[1:] == [("factor checked", "authenticator"), ("approved", "")]
    assert desk.registry.resume(id).status == "ok"
    assert len(effects) == 1


def test_an_authenticators_code_approves_one_call_even_in_a_race(desk, shop):
    ann, other = desk.person(), Desk(shop(policy=POLICY))
    code = desk.app(ann)()
    pairs = [(each, desk.ask()) for each in (desk, other) * 2]

    outcomes = race([lambda d=d, id=id: d.factors.approve(ann, id, "authenticator", code) for d, id in pairs])

    assert sorted(outcomes) == ["approved", "factor_used", "factor_used", "factor_used"]


def test_a_code_by_email_serves_one_person_and_one_approval(desk, mailbox, store):
    ann, bob = desk.person(contact=mailbox.address), desk.person("bob", mailbox.address)
    first, second = desk.ask(), desk.ask()
    desk.factors.send_code(ann, first, language="zh")
    code = code_in(mailbox[0].text)

    assert f"批准 refund（调用 {first}）" in mailbox[0].text
    with editor(store) as sql:
        [stored] = sql("SELECT value FROM toolcrib_challenges")
    assert code not in stored["value"].split(":")
    for person, id in ((bob, first), (ann, second)):
        with refused("factor_expired"):
            desk.factors.approve(person, id, "code", code)
    with refused("factor_expired"):
        desk.factors.unlock(ann, "code", code)
    with refused("factor_wrong"):
        desk.factors.approve(ann, first, "code", code + "0")
    assert desk.factors.approve(ann, first, "code", code).status == "approved"


def test_challenges_expire_and_are_cleared_away(desk, receiver, clock, store):
    ann, id = desk.person(), desk.ask()
    device = desk.passkey(ann)
    ann = desk.accounts.change("ann", contact=receiver.address, by="test")
    desk.factors.send_code(ann, id)
    signed = device.get(desk.factors.ask_passkey(ann, id, url=URL))
    clock.move(301)

    for kind, proof in (("code", last_code(receiver)), ("passkey", signed)):
        with refused("factor_expired"):
            desk.factors.approve(ann, id, kind, proof, url=URL)
    desk.factors.send_code(ann, desk.ask())
    with editor(store) as sql:
        assert len(sql("SELECT 1 FROM toolcrib_challenges")) == 1


def test_tries_hold_across_processes_approvals_and_new_codes(desk, shop, receiver, clock):
    ann, other = desk.person(), Desk(shop(policy=POLICY))
    code = desk.app(ann)
    ann = desk.accounts.change("ann", contact=receiver.address, by="test")
    pairs = [(each, desk.ask()) for each in (desk, other) * 6]

    outcomes = race([lambda d=d, id=id: d.factors.approve(ann, id, "authenticator", "0") for d, id in pairs])

    assert sorted(outcomes) == ["factor_wrong"] * 5 + ["too_many_tries"] * 7
    desk.factors.send_code(ann, id := desk.ask())
    with refused("too_many_tries"):
        desk.factors.approve(ann, id, "code", last_code(receiver))
    clock.move(901)
    assert desk.factors.approve(ann, id, "authenticator", code()).status == "approved"


@sqlite_only
def test_a_patient_guesser_gets_twenty_tries_a_day(desk, clock):
    ann, id, outcomes = desk.person(), desk.ask(), []
    desk.app(ann)
    for _ in range(6):
        outcomes += race([lambda: desk.factors.approve(ann, id, "authenticator", "0")] * 5)
        clock.move(901)
    assert outcomes == ["factor_wrong"] * 20 + ["too_many_tries"] * 10


@sqlite_only
def test_right_proofs_use_up_no_tries(desk):
    ann = desk.person()
    device = desk.passkey(ann)
    for id in [desk.ask() for _ in range(7)]:
        signed = device.get(desk.factors.ask_passkey(ann, id, url=URL))
        assert desk.factors.approve(ann, id, "passkey", signed, url=URL).status == "approved"


@sqlite_only
def test_new_approvals_do_not_bring_endless_messages(desk, receiver):
    ann = desk.person(contact=receiver.address)
    for _ in range(10):
        desk.factors.send_code(ann, desk.ask())
    with refused("too_many_codes"):
        desk.factors.send_code(ann, desk.ask())
    assert len(receiver.posts) == 10


@sqlite_only
def test_a_code_that_cannot_or_should_not_be_sent(desk, receiver):
    id, receiver.status = desk.ask(), 500
    with pytest.raises(ApprovalError, match="role"):
        desk.factors.send_code(desk.person("eve", receiver.address, roles=()), id)
    assert receiver.posts == []
    for name, contact, why in (
        ("a", "", "no_contact"),
        ("b", "?", "code_not_sent"),
        ("c", receiver.address, "code_not_sent"),
    ):
        with refused(why):
            desk.factors.send_code(desk.person(name, contact), id)


@sqlite_only
def test_a_passkey_signs_for_one_approval_on_our_site_with_its_user_verified(desk, clock):
    ann, bob, first, second = desk.person(), desk.person("bob"), desk.ask(), desk.ask()
    device, bobs = desk.passkey(ann), desk.passkey(bob)
    options = desk.factors.ask_passkey(ann, first, url=URL)
    for proof in (
        device.get(options, verified=False),
        device.get(options, origin="https://other.example.com"),
        device.get(desk.factors.ask_passkey(ann, second, url=URL)),
        bobs.get(options),
        "{}",
    ):
        with refused("factor_wrong"):
            desk.factors.approve(ann, first, "passkey", proof, url=URL)
    clock.move(901)

    signed = device.get(desk.factors.ask_passkey(ann, first, url=URL), count=7)
    assert desk.factors.approve(ann, first, "passkey", signed, url=f"{URL}:443/crib").status == "approved"
    cloned = device.get(desk.factors.ask_passkey(ann, second, url=URL), count=7)
    with refused("factor_wrong"):
        desk.factors.approve(ann, second, "passkey", cloned, url=URL)


@sqlite_only
def test_enrolling_needs_a_working_factor(desk):
    ann, factors = desk.person(), desk.factors
    assert factors.begin_authenticator(ann) == factors.begin_authenticator(ann)
    with refused("factor_wrong"):
        factors.add_authenticator(ann, "12345")
    with refused("factor_wrong"):
        factors.add_passkey(
            ann, Passkey().create(factors.begin_passkey(ann, url=URL), verified=False), url=URL
        )
    for url in ("http://127.0.0.1:8000", "http://tools.example.com"):
        with refused("passkey_needs_name"):
            factors.begin_passkey(ann, url=url)
    assert factors.kinds(ann) == []


def test_a_password_alone_cannot_change_the_factors(desk, clock):
    ann, factors = desk.person(), desk.factors
    early = pyotp.TOTP(factors.begin_authenticator(ann).secret)
    device = desk.passkey(ann)
    [enrolled] = factors.enrolled(ann)
    clock.move(301)
    for change in (
        lambda: desk.passkey(ann),
        lambda: factors.add_authenticator(ann, early.at(time.time())),
        lambda: factors.remove(ann, enrolled.id),
        lambda: factors.reset(ann, by="user:ann"),
    ):
        with refused("factors_locked"):
            change()

    signed = device.get(factors.ask_passkey(ann, SETTINGS, url=URL))
    factors.unlock(ann, "passkey", signed, url=URL)
    with refused("factor_expired"):
        factors.unlock(ann, "passkey", signed, url=URL)
    desk.passkey(ann)
    factors.remove(ann, enrolled.id)
    assert len(factors.enrolled(ann)) == 1
    factors.reset(ann, by="user:root")
    assert factors.kinds(ann) == []
    events = [(e.kind, e.actor) for e in desk.registry.audit.events() if e.kind == "factor removed"]
    assert events == [("factor removed", "user:ann"), ("factor removed", "user:root")]
