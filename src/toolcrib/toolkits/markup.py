"""HTML as text that a model can read."""

import re
from urllib.parse import urljoin

from toolcrib.base.errors import ToolError, needs_extra

_UNSEEN = ["iframe", "noscript", "script", "style", "svg", "template", "title"]
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def readable(html: str, url: str = "") -> str:
    """Markdown of what a reader would see, with links made absolute against `url`."""
    with needs_extra("toolkits", ToolError):
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

    # The wrapper keeps Beautiful Soup from warning about text that looks like a file name or like XML.
    document = BeautifulSoup(f"<html>{html}", "html.parser")
    title = document.title.get_text(" ", strip=True) if document.title else ""
    for element in document.find_all(True):
        source = element.get("href" if element.name == "a" else "src")
        # Pages hide the body until a script has run, and without </head> the body is parsed as inside it.
        if element.name in ("html", "head", "body"):
            element.unwrap()
        elif (
            element.name in _UNSEEN or element.has_attr("hidden") or _HIDING.search(str(element.get("style")))
        ):
            element.extract()
        elif source:
            element["href" if element.name == "a" else "src"] = _absolute(str(source), url)
    converter = MarkdownConverter(heading_style="atx", escape_asterisks=False, escape_underscores=False)
    try:
        text = converter.convert_soup(document)
    except RecursionError:  # Hundreds of unclosed tags.
        text = document.get_text("\n", strip=True)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"# {title}\n\n{text}" if title and not text.startswith(f"# {title}") else text


def _absolute(link: str, base: str) -> str:
    try:
        return "" if link.startswith(("data:", "javascript:")) else urljoin(base, link)
    except ValueError:
        return ""
