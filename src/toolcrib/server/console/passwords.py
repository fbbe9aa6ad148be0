"""Hashing passwords, and limiting guesses at them."""

import math
import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from toolcrib.api.host import Account, folded
from toolcrib.server.console.requests import PageRequest

SHORTEST, LONGEST = 12, 256

_WINDOW_SECONDS = 15 * 60
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_hashing = threading.Semaphore(2)  # A flood of sign-ins must not take all the memory and every core.


def new_password(request: PageRequest) -> str:
    """The hash of the password that a form proposes."""
    password = _normal(request.form.get("new_password", ""))
    if not SHORTEST <= len(password) <= LONGEST or len(set(password)) < 5:
        raise request.refusal(
            400,
            "Use {n} characters or more, and not just a few repeated.",
            "密码至少需要 {n} 个字符，且不能只是几个字符的重复。",
            n=SHORTEST,
        )
    if password != _normal(request.form.get("repeated", "")):
        raise request.refusal(400, "The two passwords differ.", "两次输入的密码不一致。")
    return hashed(password)


def hashed(password: str) -> str:
    with _hashing:
        return _hasher.hash(_normal(password))


def check_password(request: PageRequest, name: str) -> Account | None:
    """The account, if the form holds its password. An unknown name takes as long, and is limited alike."""
    accounts, name, address = request.console.accounts, folded(name[:200]), request.client_address
    account = accounts.find(name)
    stored = (account and account.password_hash) or _dummy_hash()
    # The tight limit is on the pair, so that a stranger at one address cannot lock the owner out.
    # A new password starts afresh, or a reset would not let its owner back in.
    target = f"{name} {account.password_hash if account else ''}"
    allowances = {f"pair {address} {target}": 5, f"name {target}": 25, f"address {address}": 50}
    if wait := accounts.take_try(allowances, _WINDOW_SECONDS):
        raise request.refusal(
            429,
            "Too many tries. Try again in {n} min.",
            "尝试次数过多，请 {n} 分钟后再试。",
            n=math.ceil(wait / 60),
        )
    try:
        with _hashing:
            _hasher.verify(stored, _normal(request.form.get("password", "")))
    except (VerificationError, InvalidHashError):
        return None
    if account is None or not account.enabled:
        return None
    accounts.return_try(allowances)
    return account


def confirm_password(request: PageRequest) -> None:
    """Ask for the password again, before a change that a stolen session must not be able to make."""
    if request.account.has_only_sign_on:
        if not request.is_confirmed:
            raise request.refusal(
                403, "First confirm that it is you, with single sign-on.", "请先通过单点登录验证身份。"
            )
    elif check_password(request, request.account.name) is None:
        raise request.refusal(403, "That is not your current password.", "当前密码不正确。")


def _normal(password: str) -> str:
    """A Chinese input method may type the same password in full width."""
    return unicodedata.normalize("NFKC", password[: 4 * LONGEST])


@cache
def _dummy_hash() -> str:
    return hashed(secrets.token_hex())
