"""The form that takes a second factor, for an approval or to unlock one's own factors."""

from collections.abc import Callable

from starlette.responses import JSONResponse, Response

from toolcrib.base.errors import ToolcribError
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import PageRequest


def handle_factor_form(request: PageRequest, subject: str, page: str, use: Callable[..., object]) -> Response:
    """Do the step that the form names, and go back to `page`. `use` is given a proof's kind and text."""
    factors, account = request.console.factors, request.account
    match step := request.form.get("step", ""):
        case "send":
            factors.send_code(account, subject, language=request.translator.language)
            return request.redirect(page, notice=Notice.CODE_SENT)
        case "options":
            return passkey_options(request, lambda: factors.ask_passkey(account, subject, url=request.origin))
        case _:
            use(step, request.form.get("proof", ""), url=request.origin)
            return request.redirect(page)


def passkey_options(request: PageRequest, make: Callable[[], object]) -> Response:
    """What the page's script needs to ask the device, or why there is nothing to ask."""
    try:
        return JSONResponse({"options": make()})
    except ToolcribError as error:
        context = request.error_context(error)
        return JSONResponse({"error": context["error"]}, context["status"])
