"""The links in a text. Programs differ in what they link, so it is read as plain text, Markdown and HTML."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from linkify_it import LinkifyIt
from linkify_it.tlds import TLDS

MOST_CHARS = 500_000
"""What one condition can afford to have read."""
UNSPACED = "\u2e80-\u2fdf\u3005-\u3007\u3040-\u31ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
"""Chinese and Japanese, as ranges for a pattern."""
_RUN = re.compile(f"[{UNSPACED}]+")
CHINESE_DOMAIN = f"(?:{'|'.join(sorted(filter(_RUN.fullmatch, TLDS), key=len, reverse=True))})"
"""A pattern for the top-level ones."""

_LABEL = 63
"""The most characters between two dots of a host."""
_DOMAIN_END = re.compile(CHINESE_DOMAIN)
_PUNCTUATION = re.compile("[\u3000-\u3004\u3008-\u3020，；：！？（）［］｛｝～“”‘…—]")
_CHUNK = re.compile(r"(?<!\S)[^\s.:@/]*+[.:@/]\S+")
_DOMAINS = frozenset({*TLDS, "onion"})
_HOST = r"(?<![^\W_])(?<![^\W_]-)[^\W_]++(?:(?:\.|-{1,9}+)[^\W_]++)++"
_SCHEME = r"""(?i:(?<![a-z0-9])(?:[a-z][a-z0-9]{1,20}+://|(?:tel|sms):(?=[+\d]))|(?<=[("'=])(?://|https?:))"""
_LOOSE = re.compile(rf"""(?P<scheme>{_SCHEME})[^\s<>"`]++|(?P<host>{_HOST})(?:[/?#:@][^\s<>"`]*+)?""")
_GOES_ON = re.compile(rf"[?#&/\\@=%]+\w|[{UNSPACED}]+\.[a-z]|(?=[^\0-~]).*(?:[/\\@=]|。[a-z])")
"""After a link, what a program that reads on would take for more of its host, path or query."""
_MARKUP = re.compile(r"[<&\\*]|\][(:]")
_ADDRESS = re.compile(r"(?i)^mailto:(?=[^?,%]+$)")
_TAG = re.compile(r"""(?i)<[a-z](?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+""")
_TARGET = re.compile(
    r"""(?i)[\s"'/:](?:href|src|srcset|(?:form)?action|background|poster|data|ping)\s*+=\s*+"""
    r"""(?:"([^"]*+)|'([^']*+)|(\S++))"""
)
_INLINE = re.compile(r"(?i)</?(?:b|em|i|span|strong|u)\b[^<>]*+>|<!--[^<>]*+>")
_ENTITY = re.compile(r"&(?:#\w{1,9};?|\w{1,32};)")


def links(text: str) -> list[str]:
    """As they are written, each once. Of `mailto:` and one address, the address."""
    targets, shown = _as_page(text)
    plain = (each for chunk in dict.fromkeys(_CHUNK.findall(text)) for each in _in_chunk(chunk))
    found = dict.fromkeys(_ADDRESS.sub("", each) for each in (*plain, *targets))
    # No host is left out, however it is dressed.
    known = set(_hosts("\n".join(found)))
    return [*found, *dict.fromkeys(each for each in _hosts(f"{text}\n{shown}") if each not in known)]


@cache
def _linkifier() -> Any:
    options: Any = {"fuzzy_link": True, "fuzzy_ip": True, "url_auth": True}
    return LinkifyIt(options).tlds(sorted(_DOMAINS))


def _in_chunk(chunk: str) -> Iterator[str]:
    """Of text with no white space. A link is never cut short where its start could pass for a trusted one."""
    spans, end = [], 0
    for piece in _CHUNK.findall(_spaced(chunk)):
        for link in _linked(piece):
            start = chunk.index(link, end)
            spans.append((start, end := start + len(link)))
    for (start, end), (following, _) in pairwise([*spans, (len(chunk), 0)]):
        link, rest = chunk[start:end], re.split('[<>"]', chunk[end:following])[0]
        is_address = "@" in link and ":" not in link and "/" not in link
        if not is_address and (_GOES_ON.match(rest) or (rest == "?" and following < len(chunk))):
            link += rest
        yield link.strip("*`").replace("&amp;", "&")
        # 访问example.com is a sentence, but also a domain that programs link and a stranger can register.
        is_bare = not (is_address or re.match(r"(?i)\w+:|//|www\.", link) or _RUN.match(rest))
        if is_bare and (before := _RUN.match(chunk[max(start - _LABEL, 0) : start][::-1])):
            yield before[0][::-1] + link


def _linked(chunk: str) -> Iterator[str]:
    """With those that the library passes over for what stands beside them, as other programs do not."""
    start = 0
    for match in (*(_linkifier().match(chunk) or ()), None):
        for loose in _LOOSE.finditer(chunk[start : match.index if match else None]):
            if loose["scheme"] or _is_host(loose["host"]):
                link = loose[0].rstrip(".,;:!?)]'_~")
                yield link + ")" * loose[0].startswith(f"{link})") * (link.count("(") > link.count(")"))
        if match:
            start = match.last_index
            yield match.raw


def _hosts(text: str) -> Iterator[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", f"{_RUN.sub(' ', text)}\n{_spaced(text)}")
    return filter(_is_host, re.findall(_HOST, text))


def _is_host(name: str) -> bool:
    first, _, last = name.lower().rpartition(".")
    return bool(first) and (last in _DOMAINS or last.startswith("xn--"))


def _spaced(text: str) -> str:
    """With spaces where a Chinese sentence meets a link, but not where a link runs through Chinese."""

    def spaced(run: re.Match[str]) -> str:
        before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
        if before == "." and after != ".":
            end = domain.end() if (domain := _DOMAIN_END.match(run[0])) else 0
            return run[0] if end == len(run[0]) and after == "/" else f"{run[0][:end]} {run[0][end:]} "
        return run[0] if before and before in "/\\=@." else f" {run[0]}{' ' * (after not in '.@')}"

    return text if text.isascii() else _RUN.sub(spaced, _PUNCTUATION.sub(" ", text))


@cache
def _markdown() -> Any:
    from markdown_it import MarkdownIt

    markdown: Any = MarkdownIt("js-default", {"html": True})
    markdown.validateLink, markdown.normalizeLink = bool, str  # Any scheme, and as it is written.
    return markdown


def _as_page(text: str) -> tuple[list[str], str]:
    """What it links to and shows, taken for HTML and for Markdown. A comment or a bad tag hides nothing."""
    page = f"{text}\n{_markdown().render(text)}" if _MARKUP.search(text) else ""
    values = ("".join(each) for tag in _TAG.findall(page) for each in _TARGET.findall(tag))
    targets = [each for value in values if (each := _unescaped(value).strip()) and not each.startswith("#")]
    return targets, html.unescape(_INLINE.sub("", page))


def _unescaped(attribute: str) -> str:
    """Within an attribute, the &copy of ?a=1&copy=2 is no entity."""
    return _ENTITY.sub(lambda found: html.unescape(found[0]), attribute)
