"""The form that takes a second factor, for an approval or to unlock one's own factors."""

from collections.abc import Callable

from starlette.responses import JSONResponse, Response

from toolcrib.errors import ToolcribError
from toolcrib.server.console.requests import PageRequest


def take_proof(visit: PageRequest, subject: str, page: str, use: Callable[..., object]) -> Response:
    """Do the step that the form names, and go back to `page`. `use` is given a proof's kind and text."""
    factors, account = visit.console.factors, visit.account
    match step := visit.form.get("step", ""):
        case "send":
            factors.send_code(account, subject, language=visit.words.language)
            return visit.redirect(page, notice="A code is on its way. It works for five minutes.")
        case "options":
            return passkey_options(visit, lambda: factors.ask_passkey(account, subject, url=visit.origin))
        case _:
            use(step, visit.form.get("proof", ""), url=visit.origin)
            return visit.redirect(page)


def passkey_options(visit: PageRequest, make: Callable[[], object]) -> Response:
    """What the page's script needs to ask the device, or why there is nothing to ask."""
    try:
        return JSONResponse({"options": make()})
    except ToolcribError as error:
        outcome = visit.explain(error)
        return JSONResponse({"error": outcome["error"]}, outcome["status"])
