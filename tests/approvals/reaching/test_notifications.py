import base64
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.server.serving import served
from tests.store.by_hand import editor
from tests.store.marks import sqlite_only
from tests.support import eventually
from toolcrib import Policy, Principal, Rule, ToolcribError
from toolcrib.server import create_app

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes for these tests").decode()
BOSS = Principal("boss", ["approver"])


def hook(receiver):
    return {"webhook_url": receiver.url, "webhook_secret": SECRET}


def refund(registry, amount=1):
    return registry.execute("refund", {"amount": amount}).id


def announced(receiver):
    return [post.json["data"]["id"] for post in receiver.posts if post.status == 200]


@pytest.mark.parametrize(("language", "subject"), [("en", "Approval needed: pay"), ("zh", "待审批：pay")])
def test_a_message_has_a_link_and_nothing_that_the_model_wrote(registry, mailbox, language, subject):
    @registry.tool(risk="high", approval_note=lambda arguments: arguments["memo"])
    def pay(memo: str): ...

    settings = {"to": [mailbox.address], "language": language}
    with served(registry, public_url="https://tools.example.com/crib/", notifications=settings):
        who = Principal("<!channel> @all [x](https://other.example)")
        id = registry.execute("pay", {"memo": "MODEL"}, principal=who).id
        [mail] = eventually(lambda: mailbox)

    words, _, link = mail.text.strip().partition("https://")
    assert (mail.subject, link) == (subject, f"tools.example.com/crib/approvals/{id}")
    assert "MODEL" not in words
    assert not {*"<>@[]/!"} & {*words}
    assert "other.example" not in words


def test_a_receiver_checks_the_signature_and_decides_by_rest(registry, receiver):
    paid = []

    @registry.tool(risk="high", redact=["pin"])
    def pay(memo: str, pin: str):
        paid.append(pin)

    with served(registry, notifications=hook(receiver)) as server:
        id = registry.execute("pay", {"memo": "退款", "pin": "hunter2"}).id
        [post] = eventually(lambda: receiver.posts)
        event = Webhook(SECRET).verify(post.body, post.headers)
        server.client("approver").post(f"/v1/approvals/{event['data']['id']}/approve").raise_for_status()
        assert eventually(lambda: paid) == ["hunter2"]

    assert (event["type"], event["data"]["url"]) == ("approval.requested", f"{server.by_name}/approvals/{id}")
    assert event["data"]["arguments"]["memo"] == "退款"
    assert b"hunter2" not in post.body
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(post.body.replace(b"high", b"low"), post.headers)


def test_replicas_announce_each_call_of_any_process_once(shop, receivers):
    caller, webhook, chat = shop(), receivers(), receivers()
    settings = {"to": [chat.address], **hook(webhook)}
    ids = [refund(caller, amount) for amount in range(12)]
    caller.approvals.reject(ids.pop(), by=BOSS)
    with served(shop(), notifications=settings), served(shop(), notifications=settings):
        ids += [refund(caller, amount) for amount in range(20, 26)]
        eventually(lambda: len(webhook.posts) >= len(ids) <= len(chat.posts))

    assert sorted(announced(webhook)) == sorted(ids)
    assert sorted(post.json["message"].rpartition("/")[2] for post in chat.posts) == sorted(ids)


def test_a_failed_webhook_is_retried_after_a_restart_with_the_same_id(shop, receiver, caplog):
    receiver.status = 307
    with served(first := shop(), notifications=hook(receiver)):
        id, decided = refund(first), refund(first, 2)
        eventually(lambda: len(receiver.posts) >= 2)
    first.approvals.reject(decided, by=BOSS)
    first.close()
    receiver.status = 200
    with served(shop(), notifications=hook(receiver)):
        eventually(lambda: announced(receiver))

    assert announced(receiver) == [id]
    assert receiver.posts[0].headers["webhook-id"] == receiver.posts[-1].headers["webhook-id"]
    assert "it answered 307. Next try in 1 s" in caplog.text


@sqlite_only
def test_a_hung_receiver_holds_up_nothing_and_a_dead_sender_is_replaced(shop, receivers, clock):
    registry, hung, chat = shop(policy=Policy(expires_seconds=3600)), receivers(), receivers()
    hung.answering.clear()
    with served(registry, drain_seconds=0, notifications={"to": [chat.address], **hook(hung)}):
        first = refund(registry)
        eventually(lambda: hung.posts)
        registry.approvals.approve(second := refund(registry, 2), by=BOSS)
        eventually(lambda: registry.result(second).status == "ok")
        third = refund(registry, 3)
        eventually(lambda: third in str(chat.posts))
        assert announced(hung) == [first]

    clock.move(61)
    hung.answering = threading.Event()  # The first request stays hung.
    hung.answering.set()
    with served(shop(), notifications=hook(hung)):
        eventually(lambda: announced(hung) == [first, third, first])


@sqlite_only
def test_a_call_that_has_to_ask_again_is_announced_again(shop, receiver):
    lenient, strict = shop(), shop(policy=Policy(rules=[Rule(approvers=2)]))
    with served(strict, notifications=hook(receiver)):
        id = refund(lenient)
        eventually(lambda: receiver.posts)
        lenient.approvals.approve(id, by=BOSS)
        eventually(lambda: announced(receiver) == [id, id])
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 2


def test_old_deliveries_are_forgotten(shop, store, receiver, clock):
    def rows():
        with editor(store) as sql:
            return sql("SELECT target FROM toolcrib_deliveries")

    with served(registry := shop(), notifications=hook(receiver)):
        refund(registry)
        assert receiver.url not in str(eventually(rows))
    clock.move(3600)
    with served(shop(), notifications=hook(receiver)):
        eventually(lambda: not rows())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"too": []}, "Did you mean 'to'"),
        ({"to": "mailto://hunter2"}, "must be a list"),
        ({"to": ["nothing://hunter2"]}, "address 1 of to"),
        ({"language": "fr"}, "'en' or 'zh'"),
        ({"webhook_url": "http://127.0.0.1", "webhook_secret": "hunter2"}, "24 or more random bytes"),
        ({"webhook_secret": SECRET}, "webhook_url must be"),
        ({"language": "zh"}, "need public_url"),
    ],
)
def test_wrong_settings_are_named_at_the_start_without_their_secrets(registry, table, message):
    with pytest.raises(ToolcribError, match=message) as caught:
        create_app(registry, notifications=table)
    assert "hunter2" not in str(caught.value)
