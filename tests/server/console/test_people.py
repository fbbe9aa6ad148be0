"""Managing accounts, in the console and from the command line."""

import json
import re
import socket
from datetime import timedelta

import pyotp
import pytest

from tests.in_process import run_in
from tests.server.console.people import PASSWORD, Visitor, text_of
from tests.server.insides import accounts_of
from tests.server.processes import serving
from tests.server.serving import http_client, served
from tests.support import eventually, free_port
from toolcrib import Principal

NEW = {"new_password": "another long password", "repeated": "another long password"}


def link_in(text):
    return re.search(r"/welcome/[\w-]+", text)[0]


def link_made(visitor, path, **fields):
    return link_in(visitor.get(visitor.post(path, password=PASSWORD, **fields).headers["location"]).text)


def add_authenticator(visitor):
    page = visitor.post("/account/authenticator/begin", password=PASSWORD).text
    app = pyotp.TOTP(re.search(r'name="secret" value="(\w+)"', page)[1])
    assert visitor.post("/account/authenticator", proof=app.now()).status_code == 303


def test_an_invited_person_chooses_a_password_and_has_their_roles(registry, visitor):
    ann, li = visitor("ann", "admin"), visitor()
    fields = {"name": "李明", "role-approver": "on", "roles": "support，sales"}
    assert ann.post("/people", **fields).status_code == 403
    link = link_made(ann, "/people", **fields)
    assert li.sign_in("李明", "").status_code == 401
    li.post(link, **NEW)
    assert "Approver sales support" in li.read("/account")
    assert "already an account" in ann.post("/people", password=PASSWORD, **fields).text
    assert "Account created user:ann" in ann.read("/people")


def test_roles_and_disabling_count_at_once(visitor):
    ann, bob = visitor("ann", "admin"), visitor("bob", "approver")
    ann.post("/people/bob", action="save", password=PASSWORD)
    assert bob.get("/approvals").status_code == 403
    ann.post("/people/bob", action="disable", password=PASSWORD)
    assert (bob.get("/account").status_code, bob.sign_in("bob").status_code) == (303, 401)


def test_the_last_administrator_stays(visitor):
    ann = visitor("ann", "admin")
    for action in ("save", "disable"):
        assert "last administrator" in ann.post("/people/ann", action=action, password=PASSWORD).text


def test_a_disabled_accounts_approved_call_does_not_run(registry, shop, visitor):
    ann, bob = visitor("ann", "admin"), visitor("bob", "admin")
    bob.post("/tools/refund", action="try", json='{"order": "A1"}')
    (approval,) = registry.approvals.pending()
    ann.post("/people/bob", action="disable", password=PASSWORD)
    registry.approvals.approve(approval.id, by=Principal("boss", ["approver"]))
    eventually(lambda: registry.result(approval.id).status == "denied")
    assert shop.effects == []


def test_a_session_alone_cannot_enrol_or_learn_a_secret(visitor):
    ann = visitor("ann", "approver")
    assert ann.post("/account/authenticator/begin").status_code == 403
    assert ann.post("/account/passkey", step="options").status_code == 403
    page = ann.post("/account/authenticator/begin", password=PASSWORD).text
    secret = re.search(r'name="secret" value="(\w+)"', page)[1]
    assert secret not in ann.post("/account/authenticator", proof="wrong").text


def test_a_password_alone_cannot_replace_a_factor(registry, mailbox, visitor):
    ann = visitor("ann", "admin", contact=mailbox.address)
    redirect = {"action": "save", "role-admin": "on", "contact": "json://127.0.0.1:9/", "password": PASSWORD}
    assert "First confirm" in ann.post("/account/authenticator/begin", password=PASSWORD).text
    assert "First confirm" in ann.post("/people/ann", **redirect).text
    assert accounts_of(registry).get("ann").contact == mailbox.address

    ann.post("/account/unlock", step="send")
    ann.post("/account/unlock", step="code", proof=re.search(r"\b\d{6}\b", mailbox[0].text)[0])
    add_authenticator(ann)
    factor = re.search(r'name="factor" value="(\w+)"', ann.get("/account").text)[1]
    assert ann.post("/account/remove", factor=factor).status_code == 403
    ann.post("/account/remove", factor=factor, password=PASSWORD)
    assert factor not in ann.get("/account").text


def test_a_stolen_password_gains_nothing_from_the_owners_own_enrolling(visitor):
    def secret_for(person):
        page = person.post("/account/authenticator/begin", password=PASSWORD).text
        return re.findall(r'name="secret" value="(\w+)"', page)

    ann, thief = visitor("ann", "approver"), visitor()
    thief.sign_in("ann")
    [early] = secret_for(thief)
    assert secret_for(ann) != [early]

    add_authenticator(ann)  # This unlocks her factors for five minutes.
    assert (len(secret_for(ann)), secret_for(thief)) == (1, [])
    assert "First confirm" in thief.post("/account/authenticator", proof=pyotp.TOTP(early).now()).text


def test_a_code_is_void_once_its_contact_is_removed(registry, shop, mailbox, visitor):
    ann, id = visitor("ann", "approver", contact=mailbox.address), shop.ask("pay")
    ann.post(f"/approvals/{id}/prove", step="send")
    accounts_of(registry).change("ann", contact="", by="")
    ann.post(f"/approvals/{id}/prove", step="code", proof=re.search(r"\b\d{6}\b", mailbox[0].text)[0])
    assert registry.approvals.get(id).status == "pending"


def test_the_command_line_refuses_a_contact_that_no_code_could_reach(tmp_path):
    (tmp_path / "toolcrib.toml").touch()
    done = run_in(tmp_path, "accounts", "create", "li", "--contact", "li@example.com")
    assert (done.returncode, "Apprise cannot use" in done.stderr) == (2, True)


def test_a_contact_is_checked_and_never_shown(registry, visitor):
    ann, _ = visitor("ann", "admin"), visitor("bob")
    assert (
        "not an Apprise address"
        in ann.post("/people/bob", action="save", contact="bob", password=PASSWORD).text
    )
    ann.post("/people/bob", action="save", contact="json://u:hunter2@127.0.0.1:9/", password=PASSWORD)
    ann.post("/people/bob", action="save", password=PASSWORD)
    assert "hunter2" in accounts_of(registry).get("bob").contact
    assert "hunter2" not in ann.get("/people/bob").text + ann.get("/people").text


def test_a_password_link_keeps_the_factors_until_they_are_reset(visitor):
    ann, bob = visitor("ann", "admin"), visitor("bob", "approver")
    add_authenticator(bob)
    bob.post(link_made(ann, "/people/bob", action="link"), **NEW)
    assert "Authenticator app" in ann.read("/people/bob")
    ann.post("/people/bob", action="reset", password=PASSWORD)
    assert "Authenticator app" not in ann.read("/people/bob")


def test_the_first_start_prints_a_link_and_the_command_line_is_the_way_back(tmp_path):
    def accounts(*arguments):
        done = run_in(tmp_path, "accounts", *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    (tmp_path / "toolcrib.toml").write_text("[console]\nsession_hours = 1\n")
    with serving(tmp_path) as server, http_client(server.url) as http:
        site, path = eventually(lambda: re.search(r"(http\S+)(/welcome/\S+)\n", server.log)).groups()
        http.base_url = http.headers["Origin"] = site
        ann = Visitor(http)
        ann.post(path, name="ann", new_password=PASSWORD, repeated=PASSWORD)
        options = ann.post("/account/passkey", step="options", password=PASSWORD)
        assert options.raise_for_status().json()["options"]["rp"]["id"] == "localhost"  # Passkeys work there.
        add_authenticator(ann)
        ann.post("/sign-out")
        assert "Too many tries" in text_of([ann.sign_in("ann", "forgotten") for _ in range(6)][-1])

        link = accounts("reset", "ann", "--factors")["link"]
        assert link.startswith("http://localhost:8000/welcome/")
        ann.post(link_in(link), **NEW)
        assert "Second factors None" in ann.read("/people/ann")
        # The new password is not held to the old one's wrong guesses.
        assert ann.post("/people/ann", action="link", password=NEW["new_password"]).status_code == 303
        assert accounts("create", "bob", "--role", "approver")["state"] == "invited"


def test_links_say_localhost_only_if_nobody_else_can_listen_there(registry):
    try:
        stranger = socket.create_server(("::1", free_port()), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    port = stranger.getsockname()[1]
    with stranger, served(registry, port=port) as server:
        assert server.service.console_url == f"http://127.0.0.1:{port}"
    with served(registry, port=port) as server, http_client(f"http://[::1]:{port}") as http:
        assert server.service.console_url == f"http://localhost:{port}"
        assert http.get("/healthz").status_code == 200


def test_pruning_shows_with_the_logs_check_and_buries_no_change_to_an_account(registry, visitor):
    ann = visitor("ann", "admin")
    for _ in range(16):
        registry.execute("missing")
        assert registry.audit.prune(timedelta(0)) == 1
    assert "ann: admin" in ann.read("/people")
    ann.post("/activity/verification")
    eventually(lambda: "is intact" in ann.read("/activity/verification"))
    assert ann.read("/activity/verification").count("Old calls deleted") == 1
