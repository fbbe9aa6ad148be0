"""Why a proof or an enrolment was refused."""

from typing import Literal

from toolcrib.errors import ApprovalError

Why = Literal["wrong", "expired", "tries", "sends", "no contact", "not sent", "locked", "address", "full"]

MESSAGES: dict[Why, str] = {
    "wrong": "That was not accepted: it is wrong, or it has been used already.",
    "expired": "That has expired, or was meant for something else. Start again.",
    "tries": "Too many wrong tries. Try again in {minutes} min.",
    "sends": "Too many codes have been sent. Try again in {minutes} min.",
    "no contact": "This account has no address to send a code to. Ask an administrator.",
    "not sent": "The code could not be sent. Try again, or ask an administrator to check your address.",
    "locked": "First confirm that it is you, with a second factor that you already have.",
    "address": "Passkeys need the console to be opened by its name, over HTTPS or on localhost.",
    "full": "This account has as many second factors as it may. Remove one first.",
}


class FactorError(ApprovalError):
    """To say it in another language, translate `MESSAGES[error.why]` and fill in `error.minutes`."""

    def __init__(self, why: Why, wait_seconds: float = 0) -> None:
        self.why = why
        self.minutes = int(wait_seconds // 60) + 1
        super().__init__(MESSAGES[why].format(minutes=self.minutes))
