"""Every page and form, as the people of one tenant beside another tenant's calls and accounts."""

import re
from itertools import product
from types import SimpleNamespace

import pytest

from tests.server.console.insides import PAGES
from tests.server.console.people import PASSWORD, enrol, text_of
from tests.server.insides import ConnectionLostError, accounts_of
from tests.support import eventually
from toolcrib import Policy, Principal, Quota, Require, Rule, ToolRegistry

MARK = "acme-private"
"""In every argument and name of the first tenant."""
OWN = Principal("agent", tenant="乙")
POLICY = Policy(
    require=[Require(tool="look", that=False, enforce=False, name="trial")],
    quotas=[Quota(tool="refund", at_most=500, per="everyone", name="shared")],
    rules=[Rule(tool="refund", name="ask")],
)
QUERIES = [
    *("", "tab=versions", "tab=try", "span=hour", "count=all", "status=unknown", "principal=agent"),
    *("conversation=chat", "entry=trial", "principal=acme", "q=look", f"tenant={MARK}"),
]
ACTIONS = ["disable", "enable", "close", "rollback", "unpin", "accept", "save", "reset", "link"]


@pytest.fixture
def registry(location):
    def look(order: str):
        if order.startswith("lost"):
            raise ConnectionLostError(order)
        return order

    with ToolRegistry(location, policy=POLICY) as registry:
        registry.register(look, version="1")
        registry.register(look, name="refund", risk="high", editable=["order"])
        yield registry


@pytest.fixture
def make_first(registry, visitor):
    """Makes the first tenant. Its caller and its conversation have the same ids as the second's."""

    def make():
        admin = visitor(MARK, "admin", "approver", tenant=MARK)
        admin.post("/people", name=f"{MARK}-2", password=PASSWORD)
        chat = registry.conversation("chat", principal=Principal("agent", tenant=MARK))
        asked = [("look", MARK), ("look", f"lost {MARK}"), *(("refund", f"{MARK} {n}") for n in range(2))]
        ids = [chat.execute(tool, {"order": order}).id for tool, order in asked]
        assert admin.post(f"/approvals/{ids[2]}/approve").status_code == 303
        assert registry.wait(ids[2], 15).status == "ok"
        return SimpleNamespace(ids=ids, admin=admin)

    return make


def addresses(method, ids):
    """Of every route, so that a new one is tried too. One with a new kind of blank fails until it is here."""
    blanks = {"id": ids, "name": ["look", MARK], "format": ["csv", "jsonl"], "token": ["x"]}
    blanks |= {"source": ["x"], "issuer": ["x"]}
    for page in PAGES:
        if page.method == method and page.path != "/sign-out":
            names = re.findall(r"\{(\w+)", page.path)
            for values in product(*(blanks[name] for name in names)):
                yield page.path.replace(":path", "").format(**dict(zip(names, values, strict=True)))


def test_no_page_or_form_reaches_another_tenant(registry, visitor, make_first):
    first, accounts = make_first(), accounts_of(registry)

    def state():
        return registry.audit.query(), registry.audit.events(limit=1000), accounts.all()

    people = [visitor(role, role, tenant=OWN.tenant) for role in ("approver", "admin")]
    before = state()
    for person in people:
        queries = [
            *QUERIES,
            *(f"{name}={id}" for name in ("keep", "unknown", "tab=try&call") for id in first.ids),
        ]
        for path in addresses("GET", first.ids):
            is_theirs = any(each in path for each in (MARK, *first.ids))
            for query in [""] if is_theirs else queries:
                response = person.get(f"{path}?{query}")
                assert response.status_code in ((403, 404) if is_theirs else range(200, 500)), (path, query)
                shown = response.text.partition("<footer>")[0]  # The footer links to the page's own address.
                assert not any(each in shown for each in (MARK, *first.ids)), (path, query)
                if not query and response.status_code != 200:
                    break

        fields = {"csrf": person.csrf, "password": PASSWORD, "status": "ok", "version": "1", "step": "send"}
        for path in addresses("POST", first.ids):
            for action in ACTIONS if path.endswith(("look", MARK)) else [""]:
                response = person.http.post(path, data=fields | {"action": action})
                assert response.status_code in range(400, 500) or path.startswith("/account/"), (path, action)
                assert MARK not in response.text, (path, action)
    assert state() == before
    assert all(MARK in first.admin.read(path) for path in ("/approvals", "/activity", "/people"))


@pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)
def test_another_tenants_work_changes_no_page(registry, serve, visitor, make_first):
    """Counts and charts name nobody, so each page must be just as it was before the first tenant came."""
    chat = registry.conversation("chat", principal=OWN)
    ids = [chat.execute(tool, {"order": "B1"}).id for tool in ("look", "refund")]
    people = [visitor(role, role, tenant=OWN.tenant) for role in ("approver", "admin")]

    def read(person, path):
        [page] = eventually(lambda: 'id="counting"' not in (page := person.get(path)).text and [page])
        return re.sub(r"\d+ \w+ \d+:\d\d(:\d\d)?|\d+:\d\d", "", text_of(page))

    def pages():
        server = serve(registry)  # A new one has counted nothing yet.
        for person in people:
            person.http.base_url = server.url
        return {
            (person, path): read(person, path)
            for person in people
            for path in (*addresses("GET", ids), "/tools/look?tab=versions")
        }

    before = pages()
    assert "Calls 2 Failed 0" in before[people[1], "/overview"]
    make_first()
    assert pages() == before


def test_an_invitation_stays_in_the_inviters_tenant(registry, visitor):
    root, accounts = visitor("root", "admin"), accounts_of(registry)
    root.post("/people", name="li", tenant=" 乙 ", password=PASSWORD)
    assert "Tenant 乙" in root.read("/people/li")
    wang = visitor("wang", "admin", tenant="乙")
    for name, tenant in (("a", ""), ("b", MARK)):
        wang.post("/people", name=name, tenant=tenant, password=PASSWORD)
    assert [accounts.get(name).tenant for name in ("li", "a", "b")] == ["乙"] * 3
    assert "root" not in wang.read("/people").partition("Changes")[0]
    assert "Account created user:wang" in wang.read("/people")


def test_a_tenants_administrator_tries_tools_and_sees_only_its_own_failures(registry, visitor):
    def lookup(key: str):
        raise RuntimeError(key)

    registry.register(lookup)
    wang = visitor("wang", "admin", tenant="乙")
    wang.post("/tools/lookup", action="try", json='{"key": "mine"}')
    for _ in range(4):
        registry.execute("lookup", {"key": MARK}, principal=Principal("agent", tenant=MARK))
    page = wang.read("/tools/lookup")
    assert re.findall(r"RuntimeError: \S+|5 times|Disable|Close the", page) == ["RuntimeError: mine"]


def test_a_busier_tenant_does_not_crowd_out_recent_decisions(registry, visitor):
    enrol(registry, "bob", "approver")
    li = visitor("li", "approver", tenant="乙")
    for number, tenant in enumerate(["乙", *[MARK] * 25]):
        id = registry.execute("refund", {"order": str(number)}, principal=Principal("a", tenant=tenant)).id
        registry.approvals.reject(id, by=Principal("user:bob" if number else "user:li"))
    assert li.read("/approvals/decided").count("Rejected") == 1
