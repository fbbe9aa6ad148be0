"""Sends a request, and turns the response into a tool's value."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2

from toolcrib.base.calls import Media
from toolcrib.base.errors import (
    ConnectionLostError,
    FailedUpstreamError,
    ToolcribError,
    ToolError,
    UpstreamError,
    UpstreamUnavailableError,
)
from toolcrib.base.text import decode
from toolcrib.sources.http import MAY_FOLLOW_WORK, bounded, same_origin
from toolcrib.sources.openapi.media_types import bare_type, is_json
from toolcrib.sources.openapi.operations import READING

_MOST_REDIRECTS = 5
# Without these a model could not find what it made, and would take a first page for the whole.
_POINTERS = ("Location", "Operation-Location", "Link")
_TEXT_ENDINGS = ("xml", "yaml", "javascript", "ndjson", "x-www-form-urlencoded")


class Answer(NamedTuple):
    response: httpx2.Response
    content: bytes
    may_follow_work: bool
    """It came after a redirect, which the server may have sent when it had done the work."""


async def fetch(
    client: httpx2.AsyncClient, request: httpx2.Request, limit: int, auth: httpx2.Auth | None = None
) -> Answer:
    """Follows a redirect only within the origin, and only if that cannot repeat an effect."""
    may_follow_work = False
    for hop in range(_MOST_REDIRECTS + 1):
        try:
            response = await client.send(request, stream=True, auth=auth or httpx2.USE_CLIENT_DEFAULT)
        except httpx2.RequestError as error:
            if may_follow_work:  # A failure to connect would pass for a request that was never sent.
                raise httpx2.RequestError(f"a redirect could not be followed: {error!r}") from None
            raise
        try:
            content = b"".join([chunk async for chunk in bounded(response.aiter_bytes(), limit)])
        finally:
            await response.aclose()
        following = response.next_request
        if following is None or hop == _MOST_REDIRECTS or not same_origin(request.url, following.url):
            break
        if following.method != request.method or not (
            request.method in READING or response.status_code in (307, 308)
        ):
            break
        request = following
        may_follow_work |= response.status_code in MAY_FOLLOW_WORK
    return Answer(response, content, may_follow_work)


def value_of(source: str, answer: Answer) -> Any:
    """JSON data, text or `Media`. Raises for a status that is no success."""
    response, content, _ = answer
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if response.next_request is not None:
        # The query of a signed download link is a credential.
        place = response.next_request.url.copy_with(userinfo=b"", query=None, fragment=None)
        if response.request.method in READING:
            raise FailedUpstreamError(f"{status}: redirected to {place}, which was not followed.")
        if response.status_code == 303:
            return f"{status}: the result is at {place}"
        # Many servers answer so when they have done the work, and others to ask for a login.
        raise ConnectionLostError(
            f"{source} answered {status}, with a redirect to {place} that was not followed"
        )
    if not response.is_success:
        raise _failure(source, status, answer)
    return _decode(response, content) if content else status


def pointers(response: httpx2.Response) -> str:
    """The headers that lead on from a success, as one line. "" if there are none."""
    headers = response.headers if response.is_success else httpx2.Headers()
    found = [f"{name}: {headers[name]}" for name in _POINTERS if headers.get(name)]
    return f"[Response headers] {' | '.join(found)}" if found else ""


def _failure(source: str, status: str, answer: Answer) -> ToolcribError:
    response = answer.response
    wait = response.headers.get("retry-after")
    value = _decode(response, answer.content)
    details = value if isinstance(value, str) else "" if isinstance(value, Media) else _spell(value)
    said = status + (f" (Retry-After: {wait})" if wait else "") + (details and f": {details}")
    if response.status_code in (502, 504):  # A proxy lost sight of the request, which may have run.
        return ConnectionLostError(f"a proxy in front of {source} answered {said}")
    if response.status_code == 503 and response.request.method in READING:
        return UpstreamUnavailableError(f"{source} answered {said}")
    if response.is_client_error and not answer.may_follow_work:
        return ToolError(said)
    return UpstreamError(said) if response.is_server_error else FailedUpstreamError(said)


def _spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _decode(response: httpx2.Response, content: bytes) -> Any:
    kind = bare_type(response.headers.get("content-type", ""))
    if not kind or is_json(kind) or kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
        with suppress(UnicodeError):
            text = decode(content, response.charset_encoding)
            try:
                return json.loads(text) if is_json(kind) else text
            except (ValueError, RecursionError):
                return text
    return Media(content, kind or "application/octet-stream")
