"""Finds secrets and `redact` paths in a schema."""

import re
from collections.abc import Collection
from itertools import pairwise

from toolcrib.base.errors import DefinitionError
from toolcrib.base.text import did_you_mean
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import (
    Place,
    in_use,
    reachable,
    transform,
    types_in,
    walk,
)

CREDENTIAL = re.compile(
    r"(token|(secret|pass(w(or)?d|phrase|code)|pwd|authorization|cookie|credential"
    r"|(api|access|private|secret|signing|encryption|master|ssh)[-_ ]?key)"
    r"(s|\d|[-_]?(confirm|confirmation|again|repeat|pem|value))?|密码|密碼|口令|[密秘私][钥鑰]|令牌)$",
    re.I,
)
"""Matches the name of a header, variable or parameter that carries a credential."""
_PAGING = re.compile(r"(pag(e|ing|ination)|next|continu(e|ation)|cursor|sync)[-_]?token$", re.I)


def credential_names(root: Schema) -> list[str]:
    """The properties, at any depth, that are named like a credential and could hold one."""
    return [
        name
        for _, node in walk(root)
        for name, schema in node.get("properties", {}).items()
        if _is_credential(root, name, schema)
    ]


def _is_credential(root: Schema, name: str, schema: object) -> bool:
    if not CREDENTIAL.search(name) or _PAGING.search(name):
        return False
    # A choice or a flag is no secret, and the approver needs to see it. Nor is a count such as max_token.
    plain = {"boolean", "null", *(("integer", "number") if name.lower().endswith("token") else ())}
    are_plain = [
        "enum" in part or "const" in part or plain.issuperset(types_in(part))
        for part in parts_of(root, [schema])
        if part.keys() & {"type", "enum", "const"}
    ]
    return not (are_plain and all(are_plain))


def is_marked_secret(node: Schema) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


def holds_secret(root: Schema, node: Schema) -> bool:
    """Whether the value that `node` describes is marked as secret, or has such a part."""
    return any(map(is_marked_secret, in_use(root, [node])))


def without_redacted_defaults(root: Schema, paths: tuple[str, ...], unmarked: Collection[str]) -> Schema:
    """A schema made from types, less each default that is, or holds, a value under a redacted name."""
    credentials = set(credential_names(root)).difference(unmarked)
    names = {*paths, *(path.rpartition(".")[2] for path in paths)}

    def is_secret(name: object, value: object) -> bool:
        return name in names or (name in credentials and bool(value))

    def holds_name(value: object) -> bool:
        if isinstance(value, dict):
            return any(is_secret(name, each) or holds_name(each) for name, each in value.items())
        return isinstance(value, list) and any(map(holds_name, value))

    def hide(node: Schema, place: Place) -> Schema:
        default = node.get("default")
        is_named = any(step == "properties" and is_secret(name, default) for step, name in pairwise(place))
        if is_named or holds_name(default):
            node.pop("default", None)
        return node

    return transform(root, hide) if paths or credentials else root


def check_redaction(tool: str, root: Schema, paths: tuple[str, ...]) -> None:
    """Refuse a path that no argument could have: a slip there would put a secret in the log."""
    for path in paths:
        if any(path in node.get("properties", ()) for _, node in walk(root)):
            continue  # A bare name is redacted at any depth.
        heads, rest = [root], path
        while rest:
            parts = reachable(parts_of(root, heads), lambda part: _items_of(root, part))
            declared = [entry for part in parts for entry in part.get("properties", {}).items()]
            matching = (name for name, _ in declared if f"{rest}.".startswith(f"{name}."))
            if (name := max(matching, key=len, default=None)) is not None:
                heads, rest = [schema for key, schema in declared if key == name], rest[len(name) + 1 :]
            elif _takes_any_name(parts, declares=bool(declared)):
                break
            else:
                near = did_you_mean(rest.partition(".")[0], dict(declared))
                raise DefinitionError(
                    f"Tool {tool!r}: redact names {path!r}, which is not a parameter.{near}"
                )


def _items_of(root: Schema, part: Schema) -> list[Schema]:
    """A path passes through lists without naming them."""
    return parts_of(root, [part.get("items"), *part.get("prefixItems", ())])


def _takes_any_name(parts: list[Schema], *, declares: bool) -> bool:
    if any(
        part.get("additionalProperties", False) is not False or part.get("patternProperties")
        for part in parts
    ):
        return True
    if declares or any("additionalProperties" in part for part in parts):
        return False
    kinds = [part["type"] for part in parts if "type" in part]
    return not kinds or any("object" in kind for kind in kinds)
