import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.approvals.reaching.conftest import mailbox, receiver, receivers  # noqa: F401
from tests.server.console.people import PASSWORD, Visitor, enrol
from tests.support import missing
from toolcrib import Policy, Principal, Rule, ToolRegistry

RULES = [
    Rule(tool="pay", second_factor=True),
    Rule(tool="wipe", approvers=2),
    Rule(tool="write_off", role="finance"),
]


@pytest.fixture
def location(request, tmp_path):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "toolcrib.db"


@pytest.fixture
def policy():
    return Policy(rules=RULES)


@pytest.fixture
def registry(location, policy):
    with ToolRegistry(location, policy=policy) as registry:
        yield registry


@pytest.fixture
def shop(registry):
    """Risky tools that note their `effects`; and `ask`, which leaves a call to one of them waiting."""
    effects = []

    def act(order: str):
        """Act on an order."""
        effects.append(order)
        return f"done with {order}"

    for name in ("refund", "pay", "wipe", "write_off"):
        registry.register(act, name=name, risk="high", group="orders")

    def ask(tool="refund", order="A1"):
        return registry.execute(tool, {"order": order}, principal=Principal("agent")).id

    return SimpleNamespace(effects=effects, ask=ask)


@pytest.fixture
def server(registry, serve):
    return serve(registry)


@pytest.fixture
def visitor(registry, server):
    """`visitor()` is signed out; `visitor(name, *roles)` is signed in to a new account."""

    def make(name=None, *roles, **options):
        visitor = Visitor(server.client_with())
        if name:
            assert visitor.sign_in(enrol(registry, name, *roles, **options)).status_code == 303
        return visitor

    return make


@pytest.fixture(scope="module")  # No longer, since Playwright keeps a loop running on this thread.
def browser():
    # The shell is the same engine with no window around it, at half the cost.
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        missing("Chromium")
    expect.set_options(timeout=20_000)
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    arguments = ["--disable-background-networking", "--disable-gpu", "--no-proxy-server", loopback_only]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        yield browser
        browser.close()


@pytest.fixture
def browse(browser):
    """`browse(url, name)` is a page in a browser of its own, signed in if there is a name.

    The test fails if a script throws, a dialog opens, or the content security policy is broken.
    """
    contexts, faults = [], []

    def open_page(url, name=None, **options):
        contexts.append(
            context := browser.new_context(**{"locale": "en-GB", "reduced_motion": "reduce", **options})
        )
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        url = url.replace("127.0.0.1", "localhost")  # Passkeys need a name.
        if name:  # With the browser's cookies, but without drawing the form.
            form = context.request.get(url)
            csrf = re.search(r'name="csrf" value="(\w+)"', form.text())[1]
            fields = {"csrf": csrf, "name": name, "password": PASSWORD}
            assert context.request.post(form.url, form=fields, max_redirects=0).status == 303
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
