"""Which arguments are secret, and how they are kept out of records, logs and refusals."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, quote_plus

import jiter

from toolcrib.base.limits import Limits
from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import InvalidArguments, Path
from toolcrib.tools.arguments.rules import Node, Rules
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.secrecy import CREDENTIAL, is_marked_secret
from toolcrib.tools.definitions.walking import walk

REDACTED = "[redacted]"

_RECORDED_CHARS = 20_000  # A refused caller must not be able to fill the store.
_SHORT = 6  # A shorter secret is removed only as a whole word, or "a" would blank half of any text.


def find_secrets(schema: Schema, redact: tuple[str, ...]) -> "Secrets | None":
    """None when the tool has no secret, which spares its calls all of this."""
    if not redact and not any(is_marked_secret(part) for _, part in walk(schema)):
        return None
    root = _Spot(frozenset({Rules(schema).root}), frozenset(redact), frozenset(redact))
    return Secrets(root) if redact or root.holds_secrets else None


class _Spot:
    """A place in the arguments. It is secret if any branch of any union says so, whichever one matches."""

    def __init__(self, nodes: frozenset[Node], paths: frozenset[str], redact: frozenset[str]) -> None:
        self._nodes = {other for node in nodes for other in node.possibilities}
        self._paths = paths
        self._redact = redact
        self._inner: dict[str | int | None, _Spot] = {}
        self._slots = max((len(node.schema.get("prefixItems", ())) for node in self._nodes), default=0)
        self.names = {name for node in self._nodes for name in node.schema.get("properties", ())}
        self.is_secret = "" in paths or any(is_marked_secret(node.schema) for node in self._nodes)
        self.types = {kind for node in nodes for kind in node.types}

    def at(self, key: str | int) -> "_Spot":
        # Unknown names share one entry, so that callers cannot make the cache grow.
        known: str | int | None
        if isinstance(key, int):
            known = min(key, self._slots)
            paths = self._paths
        else:
            paths = frozenset(
                path[len(key) + 1 :] for path in self._paths if key and (path + ".").startswith(key + ".")
            ) | ({""} if key in self._redact else set())
            known = key if paths or key in self.names else None
        if known not in self._inner:
            nodes = frozenset(inner for node in self._nodes for inner in _inside(node, known))
            self._inner[known] = _Spot(nodes, paths, self._redact)
        return self._inner[known]

    @cached_property
    def holds_secrets(self) -> bool:
        return bool(self._paths) or any(
            is_marked_secret(node.schema) or name in self._redact for name, node in self.below()
        )

    def below(self) -> Iterator[tuple[str, Node]]:
        """Each node here or further in, with the name of the property that it belongs to."""
        found = [("", node) for node in self._nodes]
        seen = set(found)
        for name, node in found:
            yield name, node
            slots = range(len(node.schema.get("prefixItems", ())) + 1)
            for key in (*node.schema.get("properties", ()), None, *slots):
                owner = key if isinstance(key, str) else name
                fresh = {(owner, other) for n in _inside(node, key) for other in n.possibilities} - seen
                seen |= fresh
                found += fresh

    def secret_names(self) -> set[str]:
        marked = {name for name, node in self.below() if is_marked_secret(node.schema)}
        return marked | self._redact | {path.rpartition(".")[2] for path in self._redact}


def _inside(node: Node, key: str | int | None) -> list[Node]:
    """Like `Node.inside`, but every pattern is taken to match: better too much hidden than too little."""
    schema = node.schema
    if isinstance(key, int):
        return node.inside(key) + [node.at(k) for k in ("contains", "unevaluatedItems") if k in schema]
    found = [node.at("patternProperties", pattern) for pattern in schema.get("patternProperties", ())]
    if key is not None and key in schema.get("properties", ()):
        return [*found, node.at("properties", key)]
    return found + [node.at(k) for k in ("additionalProperties", "unevaluatedProperties") if k in schema]


class Secrets:
    """Where one tool's secrets are."""

    def __init__(self, root: _Spot) -> None:
        self._root = root
        self._names = root.secret_names()

    def mask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A copy of validated arguments, with "[redacted]" for each secret."""
        return {name: _masked(value, self._root.at(name), []) for name, value in arguments.items()}

    def scrub(self, text: str, arguments: dict[str, Any]) -> str:
        """`text` without the secrets among `arguments`, whether plain or escaped. JSON stays JSON."""
        return self.scrubber(arguments)(text)

    def scrubber(self, arguments: dict[str, Any]) -> Callable[[str], str]:
        """The same for many texts."""
        hidden: list[Any] = []
        _masked(arguments, self._root, hidden)
        return scrubber_of(hidden)

    def scrub_loosely(self, text: str, path: Path, value: object) -> str:
        """`text` without whatever stands under a secret's name in `value`, which was found at `path`."""

        def hidden(value: object, depth: int) -> Iterator[object]:
            if hasattr(value, "model_dump") or isinstance(value, dict):
                for name, member in (value if isinstance(value, dict) else vars(value)).items():
                    yield from (
                        [member] if name in self._names else hidden(member, depth + 1) if depth < 64 else ()
                    )
            elif isinstance(value, list | tuple) and depth < 64:
                for member in value:
                    yield from hidden(member, depth + 1)

        return _scrubbed(text, spellings_of([value] if self._names.intersection(path) else hidden(value, 0)))

    def may_show_up(self, path: Path, value: object, arguments: dict[str, Any]) -> bool:
        """Whether quoting the refused `value` at `path` could give a secret away."""
        spot = self._root
        for key in path:
            if (spot := spot.at(key)).is_secret:
                return True
        if isinstance(value, dict | list):
            return False
        return _is_misplaced(value, spot) or self.scrub(str(value), arguments) != str(value)

    def mask_refused(self, arguments: dict[str, Any]) -> str:
        """Arguments that are not valid, as JSON text without anything that may be a secret."""
        hidden: list[Any] = []
        masked = _masked(arguments, self._root, [], wary=True)
        _masked(arguments, self._root, hidden)
        return _scrubbed(jiter.to_json(masked).decode(), spellings_of(hidden))


def masked_by_name(data: Mapping[str, Any]) -> tuple[dict[str, Any], Callable[[str], str] | None]:
    """For data with no schema: a copy without what is named like a credential, and a scrubber for that."""
    secrets: list[Any] = []

    def masked(value: Any, name: object = "") -> Any:
        if CREDENTIAL.search(str(name)) and value and type(value) is not bool:
            secrets.append(value)
            return REDACTED
        if isinstance(value, Mapping):
            return {key: masked(each, key) for key, each in value.items()}
        return list(map(masked, value)) if isinstance(value, list | tuple) else value

    return masked(data), scrubber_of(secrets) if secrets else None


def scrubber_of(secrets: Iterable[Any]) -> Callable[[str], str]:
    """Takes these out of a text, whether plain or escaped."""
    return partial(_scrubbed, forms=spellings_of(secrets))


def _is_misplaced(value: object, spot: _Spot) -> bool:
    """Whether a scalar stands where a container with secrets belongs, or is a container in a string."""
    if isinstance(value, str) and "string" not in spot.types and re.search(r"[{\[]", value):
        return True
    return value is not None and spot.holds_secrets


def _masked(value: Any, spot: _Spot, hidden: list[Any], *, wary: bool = False) -> Any:
    """A masked copy; what was masked goes into `hidden`. `wary` is for arguments that are not valid."""
    # A union may take its object as text too, and then the secret is somewhere in that text.
    if spot.is_secret or (isinstance(value, str) and "{" in value and spot.holds_secrets):
        hidden.append(value)
        return REDACTED
    if isinstance(value, dict):
        return {
            # An unknown name may be a secret's, misspelt.
            name: REDACTED
            if wary and name not in spot.names
            else _masked(member, spot.at(name), hidden, wary=wary)
            for name, member in value.items()
        }
    if isinstance(value, list):
        if wary and "array" not in spot.types:
            return REDACTED
        return [_masked(item, spot.at(index), hidden, wary=wary) for index, item in enumerate(value)]
    return REDACTED if wary and _is_misplaced(value, spot) else value


def _spellings(value: Any, depth: int = 0) -> Iterator[str]:
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, dict | list | tuple):
        for member in (value.values() if isinstance(value, dict) else value) if depth < 200 else ():
            yield from _spellings(member, depth + 1)
    elif value is not None and not isinstance(value, bool):
        text = str(value)
        data = text.encode(errors="replace")
        forms = {text, text.strip(), repr(data)[2:-1], quote(data), quote(data, safe=""), quote_plus(data)}
        escaped = {text}
        for _ in range(2):  # Twice, as in the repr of a request's JSON body.
            escaped = {form for plain in escaped for form in _escapes(plain)}
            forms |= escaped
        yield from filter(str.strip, forms)


def _escapes(text: str) -> set[str]:
    among_quotes = repr(text + '"')[1:-2]  # Beside a double quote, repr escapes the apostrophes.
    as_json = [json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False)]
    as_php = (each.replace("/", "\\/") for each in as_json)
    return {repr(text)[1:-1], ascii(text)[1:-1], among_quotes, *as_json, *as_php}


def spellings_of(secrets: Iterable[Any]) -> list[str]:
    """Plain, and as they are escaped in JSON, Python or a URL. The longest come first."""
    return sorted({form for secret in secrets for form in _spellings(secret)}, key=len, reverse=True)


def _scrubbed(text: str, forms: list[str]) -> str:
    if not (present := [form for form in forms if form in text]):
        return text

    def clean(text: str) -> str:
        pieces = [text]
        for form in present:  # Longest first, and never inside a mark that is already there.
            pieces = [part for piece in pieces for part in _split(piece, form)]
        return REDACTED.join(pieces)

    def clean_data(value: Any) -> Any:
        if isinstance(value, dict):
            return {clean(name): clean_data(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(clean_data, value))
        if isinstance(value, str):
            return clean(value)
        return REDACTED if type(value) in (int, float) and clean(str(value)) != str(value) else value

    try:
        data = jiter.from_json(text.encode())
    except ValueError:
        return clean(text)
    if not isinstance(data, dict | list):
        return clean(text)
    present = forms  # Decoding has taken off one layer of escapes.
    cleaned = jiter.to_json(clean_data(data)).decode()
    # A secret that is itself JSON can span several values. Then hiding it matters more than the syntax.
    spans = any(len(form) >= _SHORT and form in cleaned.replace(REDACTED, "") for form in forms)
    return clean(cleaned) if spans else cleaned


def _split(text: str, form: str) -> list[str]:
    if len(form) >= _SHORT or form not in text:
        return text.split(form)
    return re.split(rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])", text)


def for_the_record(raw: object, secrets: Secrets | None, limits: Limits) -> str:
    """Bounded, storable text for arguments that were never validated. Never raises."""
    try:
        data = encode(raw)
    except InvalidArguments:
        return f"[a {type(raw).__name__[:80]} that is not JSON]"
    if secrets is None:
        text = data[: 4 * _RECORDED_CHARS + 4].decode(errors="backslashreplace").replace("\0", "\\u0000")
    else:
        try:
            value = parse(data, limits.argument_depth)[0] if len(data) <= limits.argument_bytes else None
            if not isinstance(value, dict):
                raise InvalidArguments("not an object")
            text = secrets.mask_refused(value)
        except (InvalidArguments, RecursionError):
            return f"[{len(data):,} bytes, not recorded: they may hold a secret]" if data else ""
    if len(text) > _RECORDED_CHARS:
        return f"{text[:_RECORDED_CHARS]}… [cut: {len(data):,} bytes in all]"
    return text
