"""A document's path, and which of its parameters may span segments. Each generator has its word for that."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jsonschema_rs

from toolcrib.tools.definitions.patterns import compiles, escaped, respell, tokens

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
ONE, MANY = "\0", "\1"
"""Stand for a segment that no route names, and for one or more of those."""

_FLAGS = ("allowReserved", "x-allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
# {+name}, {*name}, {name+}, {name*}, {name=shelves/*}, {name:path} and {name:.+}
_PARTS = re.compile(r"(?s)(?P<lead>\+|\*\*?)?(?P<name>.+?)((?P<tail>[+*])|=(?P<glob>.+)|: *(?P<kind>.+))?$")
_GLOBS = {"*": "[^/]+", "**": ".+"}
_PLAIN = re.compile(r"[^.]|\\[./-]")
_NO_SLASH = re.compile(r"\[\^.*/.*\]|\[[\w\\.~-]+\]|\\[^DSW]")


def name_in(placeholder: str) -> str:
    return next(_PARTS.finditer(placeholder))["name"]


def pattern_in(placeholder: str) -> str | None:
    """What a placeholder such as `{name=shelves/*}` asks of its value."""
    glob = next(_PARTS.finditer(placeholder))["glob"]
    return glob and f"^{'/'.join(_GLOBS.get(part) or escaped(part) for part in glob.split('/'))}$"


def span_of(placeholder: str, parameter: Mapping[str, Any], schema: Mapping[str, Any]) -> str | None:
    """A pattern for the whole value, if its slashes are sent as they are."""
    parts, flags = next(_PARTS.finditer(placeholder)), [parameter.get(flag) for flag in _FLAGS]
    pattern = respell(str(pattern_in(placeholder) or schema.get("pattern", "")))
    inner = "".join(piece for piece in tokens(pattern) if piece not in ("^", "$", r"\A", r"\z"))
    is_said = bool(parts["lead"] or parts["tail"] or parts["glob"]) or True in flags
    is_said |= parts["kind"] in ("path", ".+", ".*") or schema.get("format") == "path"
    # A resource name has a word or a [^/], as a subnet has not. A URL or an ARN has a colon.
    is_name = "[^/]" in inner.replace("\\", "") or any(map(str.isalpha, _outline(inner)))
    is_name &= all("/" in each for each in _outline(inner).split("|"))
    is_name &= ":" not in tokens(inner.replace("(?:", "(")) and False not in flags
    # grpc-gateway gives a name's pattern no anchors, and means both.
    is_whole = is_name and not (pattern.startswith("^") or pattern.endswith("$"))
    start, end = ("" if is_whole or each else ".*" for each in (pattern[:1] == "^", pattern[-1:] == "$"))
    span = start + (f"(?:{inner})" if "|" in inner else inner) + end
    # Twice, since a group's name may be in a route only once.
    return (span if inner and compiles(span * 2) else ".+") if is_said or is_name else None


def _outline(pattern: str) -> str:
    """Its fixed text and the slashes that it demands, with `ONE` or `MANY` for each other segment."""
    signs = ("*" if each[0] == "{" else each for each in tokens(pattern))
    text = "".join(s[-1] if _PLAIN.fullmatch(s) else ONE if _NO_SLASH.fullmatch(s) else MANY for s in signs)
    while group := re.search(r"\([^()]*\)|/[?*]", text):
        text = text.replace(group[0], MANY if "/" in group[0] or MANY in group[0] else ONE)
    return re.sub(f"[^/|]*[{ONE}?*+][^/|]*", ONE, re.sub(f"[^/|]*{MANY}[^/|]*", MANY, text))


class Route:
    """`spans` has the `span_of` each placeholder that has one."""

    def __init__(self, path: str, spans: Mapping[str, str]) -> None:
        # Some documents add a query or a fragment, to have several operations on one path.
        self.path, self.spans = re.split("[?#]", path)[0], spans
        pieces = PLACEHOLDER.split(path := self.path.rstrip("/"))
        pieces[::2] = map(escaped, pieces[::2])
        pieces[1::2] = (spans.get(each, "[^/]+") for each in pieces[1::2])
        self.pattern = f"^(?i:{''.join(pieces)})$"
        shapes = {key: re.sub(f"{MANY}.*{MANY}", MANY, _outline(span)) for key, span in spans.items()}
        self.outline = PLACEHOLDER.sub(lambda each: shapes.get(each[1], ONE), path)

    def filled(self, values: Mapping[str, str]) -> str:
        return PLACEHOLDER.sub(lambda each: values[each[1]], self.path)

    def is_ambiguous(self, path: str) -> bool:
        """Between two values of any depth, fixed text that occurs once more is another place to split."""
        joints = (f"(?i)(?={re.escape(each.split(ONE)[0])})" for each in self.outline.split(MANY)[1:-1])
        return any(len(re.findall(each, path)) > len(re.findall(each, self.outline)) for each in joints)

    def matches(self, path: str) -> bool:
        """Many servers ignore letter case, and a slash at the end."""
        path = path.rstrip("/")
        return bool(self.spans or path.count("/") == self.outline.count("/")) and self._matcher.is_valid(path)

    @cached_property
    def _matcher(self) -> jsonschema_rs.Draft202012Validator:
        # Not `re`, which could be slow on a long value where a path has many placeholders.
        return jsonschema_rs.Draft202012Validator({"pattern": self.pattern})
