"""What a suspension leaves of the console, and who is offered to lift one."""

from tests.server.console.people import PASSWORD, text_of
from toolcrib import Principal


def test_a_suspended_account_keeps_only_its_own_page(registry, shop, visitor):
    id, ann = shop.ask(), visitor("ann", "admin", "approver")
    registry.suspend(principal="user:ann")
    for reply in (
        *map(ann.get, ["/approvals", f"/approvals/{id}", "/activity", "/people"]),
        ann.post(f"/approvals/{id}/reject"),
        ann.post("/tools/refund", action="disable"),
        ann.post("/people", name="twin", password=PASSWORD),
    ):
        assert (reply.status_code, "Your account is suspended" in text_of(reply)) == (403, True)
    assert "suspended for the caller user:ann" in ann.read(ann.get("/").headers["location"])
    assert registry.approvals.get(id).status == "pending"

    registry.unsuspend(principal="user:ann")
    assert f"/approvals/{id}/approve" in ann.get("/approvals").text


def test_a_tenants_administrator_is_offered_to_lift_only_the_tenants_own(registry, server, visitor):
    mei, key = visitor("mei", "admin", tenant="acme"), server.client("admin", tenant="acme")
    for name in ("a", "b", "c"):
        registry.execute("look", principal=Principal(name, tenant="acme"))
    mei.post("/overview/suspensions", action="suspend", principal="a")
    key.post("/v1/suspend", json={"principal": "b"})
    visitor("root", "admin").post("/overview/suspensions", action="suspend", principal="c", tenant="acme")
    registry.suspend(tenant="acme")
    registry.suspend(everyone=True)

    rows = mei.get("/overview/suspensions").text.partition('id="suspensions"')[2].split("<li>")[1:]
    assert ['value="lift"' in row for row in rows] == [True, True, False, False, False]
