"""Other people's text on a page. It stays text, and nothing in it goes unseen."""

import json
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from toolcrib.api.host import plain
from toolcrib.base import reasons
from toolcrib.base.text import is_hidden, visible

_MOST_NODES = 500
_DEEPEST = 5
_RIGHT_TO_LEFT = re.compile(
    r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\U00010800-\U00010fff\U0001e800-\U0001efff]+"
)


@cache
def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_spelt_out,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "reveal": reveal,
        "reveal_breaks": reveal_breaks,
        "json": as_json,
        "number": "{:,}".format,
        "plain": plain,
        "quoted": '"{}"'.format,
    }
    templates.tests["small"] = is_small
    templates.tests["unreadable"] = lambda record: reasons.UNREADABLE.matches(record.reason)
    return templates


def reveal(text: str) -> Markup:
    """Escaped text, with each hidden character spelt out and highlighted."""
    html = _replace_hidden(str(escape(text)), '<mark class="hidden-character">', "</mark>")
    # Each such word is set apart: between two of them, a browser draws `100 200` as `200 100`.
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", html))


def reveal_breaks(text: str) -> Markup:
    """As `reveal`, with a sign where a line ends: in a command, that is not the same as a wrap."""
    return reveal(text).replace("\n", Markup('<span class="break"></span>\n'))


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def is_small(value: object) -> bool:
    """Whether data is small and shallow enough to be laid out in rows. The rest is shown as JSON."""
    level, nodes = [value], 0
    for _ in range(_DEEPEST + 1):
        inner = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        if (nodes := nodes + sum(map(len, inner))) > _MOST_NODES:
            return False
        level = [member for members in inner for member in members]
    return not level


def _spelt_out(value: object) -> object:
    """Applied to everything that a template prints, so that none can forget it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _replace_hidden(value)
    return value


def _replace_hidden(text: str, before: str = "", after: str = "") -> str:
    # By distinct character, since an argument may be megabytes long. Not with a pattern made of them:
    # that tries each rare one in turn at every place, and holds up the whole server meanwhile.
    if (text.isascii() and text.isprintable()) or not (hidden := list(filter(is_hidden, set(text)))):
        return text
    spelt = text.translate({ord(character): before + visible(character) + after for character in hidden})
    return spelt.replace(after + before, "") if before else spelt
