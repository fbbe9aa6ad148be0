"""Accounts, and a plain HTTP client that fills in the console's forms."""

import html
import re
from functools import cache

from tests.server.console.insides import hashed
from tests.server.insides import accounts_of

PASSWORD = "correct horse battery"
MARKUP = "</textarea>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
PHONE = {"width": 390, "height": 844}
READERS = {"en": {}, "zh": {"locale": "zh-CN", "viewport": PHONE}}
"""Options of `browse`: English at a desk, and Chinese on a phone."""

_hash = cache(lambda: hashed(PASSWORD))


def enrol(registry, name, *roles, contact="", tenant=None):
    accounts = accounts_of(registry)
    accounts.create(name, roles, contact=contact, tenant=tenant, by="")
    accounts.set_password(name, _hash())
    return name


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


class Visitor:
    def __init__(self, http):
        self.http = http
        self.get = http.get

    @property
    def csrf(self):
        # Signed in, the first leads away from itself and the second has the form.
        page = self.get("/sign-in").text or self.get("/account").text
        return re.search(r'name="csrf" value="(\w+)"', page)[1]

    def post(self, path, **fields):
        return self.http.post(path, data={"csrf": self.csrf, **fields})

    def sign_in(self, name, password=PASSWORD):
        return self.post("/sign-in", name=name, password=password)

    def read(self, path):
        return text_of(self.get(path).raise_for_status())


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())
