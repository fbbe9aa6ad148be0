"""The tools of the `http` toolkit."""

import asyncio
import json
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from toolcrib.base.errors import ConnectionLostError, FailedUpstreamError, ToolError, needs_extra
from toolcrib.base.text import decode
from toolcrib.base.validation import Count, Flag, Must
from toolcrib.toolkits.factory import GRACE_SECONDS, Seconds, Toolkit, factory
from toolcrib.toolkits.markup import readable
from toolcrib.toolkits.results import PAGE_CHARS, page, shortened
from toolcrib.toolkits.web.addresses import read_rule
from toolcrib.tools.arguments.secrets import scrubber_of
from toolcrib.tools.definitions.marking import tool

if TYPE_CHECKING:
    from toolcrib.toolkits.web.client import Answer

Url = Annotated[str, Field(min_length=1, max_length=8000, description="The full URL, with any query string.")]
_HeaderName = Annotated[str, Must("a header's name", re.compile(r"[A-Za-z0-9_-]+").fullmatch)]
_HeaderValue = Annotated[str, Must("one line", re.compile(r"[!-~]([ -~]*[!-~])?").fullmatch)]
_Headers = Annotated[
    dict[str, dict[_HeaderName, _HeaderValue]],
    Must("a table for each host, of names and one-line ASCII values"),
]
_ORDINARY_HEADER = re.compile(r"accept|content-|user-agent|origin|referer|.*version$", re.I)
_TEXTUAL = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|javascript|toml|urlencoded)")
_ESCAPED = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")
_META_CHARSET = re.compile(rb"""<(?:meta[^<>]{1,200}charset|\?xml[^<>]{1,50}encoding)=["']?([\w-]+)""", re.I)


@factory
def http(
    allow: Annotated[str | list[str], Must("a host or a list of hosts", bool)],
    *,
    headers: _Headers | None = None,
    read_only: Flag = False,
    timeout_seconds: Seconds = 20,
    max_bytes: Count = 2_000_000,
) -> Toolkit:
    """`fetch`, which reads, and `api_call`, which changes things and needs approval.

    Args:
        allow: The hosts that may be reached: `example.com`, `*.example.com`, `*` for any public one, or an
            address or network, each with or without `:port`. A private address must be listed itself.
        headers: For each host, headers such as credentials. The model neither sets nor is shown them.
        read_only: Leave out `api_call`.
        timeout_seconds: The time limit for a whole request, with its redirects.
        max_bytes: How much of a response is read.

    Raises:
        ToolcribError: An entry of `allow`, or a key of `headers`, is not a host.
    """
    with needs_extra("toolkits"):
        from toolcrib.toolkits.web.client import Client

    entries = [allow] if isinstance(allow, str) else allow
    credentials = [(read_rule(host), values) for host, values in (headers or {}).items()]
    client = Client(list(map(read_rule, entries)), credentials, timeout_seconds, max_bytes)
    hosts = "public hosts" if "*" in entries else shortened(", ".join(entries), 200)
    scrub = scrubber_of(
        value.rpartition(" ")[2]  # Without a scheme such as "Bearer".
        for _, values in credentials
        for name, value in values.items()
        if not _ORDINARY_HEADER.match(name)
    )
    backstop = timeout_seconds + GRACE_SECONDS

    def read(answer: "Answer") -> tuple[str, str]:
        """Its status and text. A server may echo the headers that it was sent."""
        return scrub(_status(answer)), scrub(_text(answer))

    @tool(
        description="Get a web page as readable text, or data from an API, with a GET request (抓取网页). "
        f"It runs no JavaScript, and reaches only {hosts}.",
        labels=["untrusted", "outbound"],  # A URL can carry data out.
        read_only=True,
        idempotent=True,
        timeout_seconds=backstop,
        examples=[{"url": "https://example.com/guide"}],
    )
    async def fetch(
        url: Url,
        offset: Annotated[
            int, Field(ge=0, description="Where to read on, as given at the end of a long page.")
        ] = 0,
    ) -> str:
        answer = await client.request("GET", url)
        status, text = await asyncio.to_thread(read, answer)
        if not answer.response.is_success:
            raise _failure(answer, f"{status}\n\n{shortened(text, 2000)}".strip())
        return page(text, offset) or f"{status}, with no text."

    @tool(
        description="Send a request that changes something through an HTTP API (调用接口), and return "
        f"the status and body. To read, use fetch instead. It reaches only {hosts}.",
        risk="medium",
        labels=["untrusted", "outbound"],
        timeout_seconds=backstop,
        examples=[{"method": "POST", "url": "https://example.com/tickets", "body": {"title": "Printer jam"}}],
    )
    async def api_call(
        method: Annotated[Literal["POST", "PUT", "PATCH", "DELETE"], Field(description="The HTTP method.")],
        url: Url,
        body: Annotated[
            dict[str, Any] | list[Any] | None, Field(description="The data to send, if any.")
        ] = None,
        encoding: Annotated[Literal["json", "form"], Field(description="How the body is encoded.")] = "json",
    ) -> str:
        if encoding == "form" and isinstance(body, list):
            raise ToolError("A form body must be an object.", status="invalid")
        answer = await client.request(method, url, **{"data" if encoding == "form" else "json": body})
        status, text = await asyncio.to_thread(read, answer)
        text = f"{status}\n\n{shortened(text, PAGE_CHARS)}".strip()
        if answer.response.status_code in (502, 504):  # A proxy lost sight of it, and it may have run.
            raise ConnectionLostError(f"A proxy answered {status}")
        if answer.response.is_error:
            raise _failure(answer, text)
        return text

    return [fetch] if read_only else [fetch, api_call]


def _failure(answer: "Answer", text: str) -> ToolError:
    did_nothing = answer.response.is_client_error and not answer.was_redirected
    return ToolError(text) if did_nothing else FailedUpstreamError(text)


def _status(answer: "Answer") -> str:
    response = answer.response
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    location = response.headers.get("location")
    return shortened(f"{status}\nLocation: {location}" if location else status, 1000)


def _text(answer: "Answer") -> str:
    kind = answer.response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if answer.body and not _TEXTUAL.fullmatch(kind):
        return f"[The answer is {kind[:100]}, which cannot be shown as text.]"
    declared = _META_CHARSET.search(answer.body[:4096])
    charset = answer.response.charset_encoding or (declared[1].decode() if declared else None)
    text = decode(answer.body, charset, errors="replace")
    if kind in ("text/html", "application/xhtml+xml"):
        text = readable(text, str(answer.url))
    elif kind.endswith("json"):
        text = _ESCAPED.sub(_unescaped, text)
    return f"{text}\n[The answer was cut at {len(answer.body)} bytes.]" if answer.cut else text


def _unescaped(match: re.Match[str]) -> str:
    """Chinese reaches the model as characters. The rest of the JSON, numbers above all, stays as sent."""
    characters: str = json.loads(f'"{match[0]}"')
    return characters if not characters.isascii() and characters.isprintable() else match[0]
