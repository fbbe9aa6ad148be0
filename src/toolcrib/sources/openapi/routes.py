"""A document's path, and which of its parameters may span several segments.

OpenAPI has no word for that, so each generator has its own.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import jsonschema_rs

from toolcrib.tools.definitions.patterns import escaped, respell, tokens

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_ANYTHING = ".+"
_FLAGS = ("allowReserved", "x-allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
# {+name}, {*name}, {name+}, {name*}, {name=shelves/*}, {name:path} and {name:.+}
_DECORATED = re.compile(r"(?P<lead>\+|\*\*?)?(?P<name>.+?)(?:(?P<tail>[+*])|=(?P<glob>.+)|: *(?P<kind>.+))?")
_GLOBS = {"*": "[^/]+", "**": _ANYTHING}
_LOOKAROUND = re.compile(r"\(\?<?[!=][^()]*\)")


def name_in(placeholder: str) -> str:
    return str(_parts(placeholder)["name"])


def pattern_in(placeholder: str) -> str | None:
    """What a placeholder such as `{name=shelves/*}` asks of its value."""
    glob = _parts(placeholder)["glob"]
    return glob and f"^{'/'.join(_GLOBS.get(part) or escaped(part) for part in glob.split('/'))}$"


def span_of(placeholder: str, parameter: Mapping[str, Any], schema: Mapping[str, Any]) -> str | None:
    """A pattern for the whole value, if its slashes are sent as they are."""
    parts, flags = _parts(placeholder), [parameter[flag] for flag in _FLAGS if flag in parameter]
    pattern = respell(str(pattern_in(placeholder) or schema.get("pattern", "")))
    pieces = [piece.removeprefix("\\") for piece in tokens(_LOOKAROUND.sub("", pattern).replace("(?:", "("))]
    is_said = bool(parts["lead"] or parts["tail"]) or parts["glob"] == "**" or True in flags
    is_said |= parts["kind"] in ("path", ".+", ".*") or schema.get("format") == "path"
    # A slash in a class, as in base64, is only allowed. A URL or an ARN, with its colon, is one value.
    is_implied = "/" in pieces and ":" not in pieces and False not in flags
    if not (is_said or is_implied):
        return None
    if not pattern:
        return _ANYTHING
    # grpc-gateway gives no anchors, and means both.
    starts, ends = pattern.startswith("^"), pattern.endswith("$")
    is_whole = is_implied and not (starts or ends)
    inner = "".join(piece for piece in tokens(pattern) if piece not in ("^", "$"))
    return f"{'' if starts or is_whole else '.*'}(?:{inner}){'' if ends or is_whole else '.*'}"


class Route:
    """`spans` has the `span_of` each placeholder that has one."""

    def __init__(self, path: str, spans: Mapping[str, str]) -> None:
        self.spans = spans
        # Some documents add a query or a fragment, to have several operations on one path.
        self.pieces = PLACEHOLDER.split(re.split("[?#]", path)[0])
        """Fixed text and placeholders, in turn."""
        self.pattern = self._pattern(spans)
        self._depth = self.filled(dict.fromkeys(self.pieces, "-")).rstrip("/").count("/")

    def matches(self, path: str) -> bool:
        """Many servers ignore letter case, and a slash at the end."""
        path = path.rstrip("/")
        return bool(self.spans or path.count("/") == self._depth) and self._matcher.is_valid(path)

    def filled(self, values: Mapping[str, str]) -> str:
        return "".join(values[piece] if at % 2 else piece for at, piece in enumerate(self.pieces))

    def _pattern(self, spans: Mapping[str, str]) -> str:
        pieces = [*self.pieces[:-1], self.pieces[-1].rstrip("/")]
        pieces[::2] = map(escaped, pieces[::2])
        pieces[1::2] = (spans.get(each, "[^/]+") for each in pieces[1::2])
        return f"^(?i:{''.join(pieces)})$"

    @cached_property
    def _matcher(self) -> jsonschema_rs.Draft202012Validator:
        # Not `re`, which could be slow on a long value where a path has many placeholders.
        with suppress(ValueError):
            return jsonschema_rs.Draft202012Validator({"pattern": self.pattern})
        return jsonschema_rs.Draft202012Validator(
            {"pattern": self._pattern(dict.fromkeys(self.spans, _ANYTHING))}
        )


def _parts(placeholder: str) -> dict[str, Any]:
    found = _DECORATED.fullmatch(placeholder.replace("\n", " "))
    assert found is not None, "Any text is at least a name."
    return found.groupdict()
