"""Which of the media types in a document a request is sent as, and asks for."""

import re
from collections.abc import Iterable

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

# What goes into a header must be a media type and nothing more.
_WELL_FORMED = re.compile(r"[\w.+*-]+/[\w.+*-]+( *;[ -~]*)?", re.ASCII)


def bare_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bare_type(media_type).endswith(("/json", "+json"))


def preference(media_type: str) -> int:
    """Lower is better, for a request's body."""
    kind = bare_type(media_type)
    ranks = (kind == "application/json", is_json(kind) and "*" not in kind, kind == FORM, kind == MULTIPART)
    return (*ranks, True).index(True)


def content_type(kind: str, declared: str) -> str:
    """With the declared parameters, such as a version, but for a charset: text is always sent as UTF-8."""
    parameters = declared.split(";")[1:] if _WELL_FORMED.fullmatch(declared) else []
    return ";".join([kind, *(each for each in parameters if not each.strip().lower().startswith("charset"))])


def part_type(declared: str) -> str:
    """The type of a part, or "" where the document leaves a choice."""
    return declared if _WELL_FORMED.fullmatch(declared) and not {"*", ","} & set(declared) else ""


def accept(declared: Iterable[object], sent: str | None) -> str:
    """JSON if there is any, in the version of the request's body if there are several; or else all."""
    kinds = [kind for kind in dict.fromkeys(map(str, declared)) if _WELL_FORMED.fullmatch(kind)]
    as_json = [kind for kind in kinds if is_json(kind) and "*" not in kind]
    return ", ".join([kind for kind in as_json if bare_type(kind) == sent] or as_json or kinds)
