"""One tool's gate: whatever was sent goes in, and valid arguments or a refusal come out."""

from typing import Any

from jiter import from_json, to_json

from toolcrib.base import reasons
from toolcrib.base.limits import Limits
from toolcrib.base.messages import Reason
from toolcrib.tools.arguments.explaining import Explainer
from toolcrib.tools.arguments.parsing import encode, inspect, parse, refuse_rounding
from toolcrib.tools.arguments.refusals import InvalidArguments, refusal, show
from toolcrib.tools.arguments.repairing import repair, unwrapped, with_integers
from toolcrib.tools.arguments.rules import Rules
from toolcrib.tools.arguments.secrets import Secrets
from toolcrib.tools.definitions.definition import Definition

Checked = tuple[dict[str, Any], str, tuple[Reason, ...]]

_INFINITY = float("inf")
_are_simple = frozenset((str, int, bool, type(None))).issuperset


class Checker:
    """Safe to share between threads. Building one compiles the schema."""

    __slots__ = ("_is_valid", "_most_bytes", "_most_depth", "_name", "_reals", "_rules", "_secrets")

    def __init__(self, definition: Definition, limits: Limits, secrets: Secrets | None) -> None:
        self._rules = rules = Rules(definition.parameters)
        self._is_valid = rules.quick_test()
        self._most_bytes = limits.argument_bytes
        self._most_depth = limits.argument_depth
        self._name, self._secrets = definition.name, secrets
        self._reals = {
            name
            for name in definition.parameters.get("properties", ())
            if "number" in rules.root.at("properties", name).types
        }

    def check(self, raw: object) -> Checked:
        """Fresh, valid arguments; their JSON text; and the repairs made. Raises `InvalidArguments`."""
        try:
            data = raw.encode() if type(raw) is str else encode(raw)
        except UnicodeError:
            data = encode(raw)
        if len(data) > self._most_bytes:
            raise InvalidArguments(
                f"The arguments are too large: {len(data):,} bytes, and the limit is {self._most_bytes:,}. "
                "Send less, or split the work over several calls."
            )
        if self._rules.has_decimals:
            refuse_rounding(data)
        # Nearly every call ends in this block, so it makes as few Python calls as it can.
        try:
            arguments = from_json(data, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
        except ValueError:
            arguments = None
        plain = None
        if type(arguments) is dict and (
            _are_simple(map(type, arguments.values())) or self._are_plain(arguments)
        ):
            if self._is_valid is not None and self._is_valid(arguments):
                return arguments, raw if type(raw) is str else data.decode(), ()
            plain = arguments
        try:
            with self._rules.trial(len(data)):
                return self._check_slowly(*(self._parse(data) if plain is None else (plain, [])))
        except RecursionError:
            raise InvalidArguments("The arguments are nested too deeply. Send a flatter value.") from None

    def _are_plain(self, arguments: dict[str, Any]) -> bool:
        for name, value in arguments.items():
            kind = type(value)
            if kind is float:
                if abs(value) == _INFINITY or (name not in self._reals and value.is_integer()):
                    return False
            elif (kind is dict or kind is list) and not self._is_plain(value, self._most_depth - 1):
                return False
        return True

    def _is_plain(self, container: Any, room: int) -> bool:
        """Within the depth limit, with no `1e999` (read as infinity) and no `5.0` that may be an integer."""
        if not room:
            return False
        for value in container.values() if type(container) is dict else container:
            kind = type(value)
            if kind is float:
                if abs(value) == _INFINITY or (self._rules.has_integers and value.is_integer()):
                    return False
            elif (kind is dict or kind is list) and not self._is_plain(value, room - 1):
                return False
        return True

    def _check_slowly(self, arguments: dict[str, Any], repairs: list[Reason]) -> Checked:
        root = self._rules.root
        if not root.accepts(arguments):
            if (inner := unwrapped(arguments, self._name, root.names, self._most_depth)) is not arguments:
                arguments, repairs = inner, [*repairs, reasons.UNWRAPPED()]
            arguments, mended = repair(root, arguments, self._most_depth)
            if mended:
                repairs += mended
                inspect(arguments, self._most_depth)
            if not root.accepts(arguments):
                explainer = Explainer(arguments, self._secrets)
                error = refusal(explainer.problems(root, arguments))
                error.faults = explainer.faults
                raise error
        if self._rules.has_integers:
            arguments = with_integers([root], arguments)
        # Read back, since equal strings may have been decoded into one shared container.
        text = to_json(arguments)
        return from_json(text, cache_mode="keys"), text.decode(), tuple(repairs)

    def _parse(self, data: bytes) -> tuple[dict[str, Any], list[Reason]]:
        quote = self._secrets is None
        value, repairs = parse(data, self._most_depth, quote=quote)
        for _ in range(2):
            if isinstance(value, str) and value.lstrip().startswith(("{", '"', "```")):
                if self._rules.has_decimals:
                    refuse_rounding(encode(value))
                value, more = parse(encode(value), self._most_depth, quote=quote)
                repairs += [reasons.DECODED_ARGUMENTS(), *more]
        if value is None or value == "":
            return {}, repairs
        if not isinstance(value, dict):
            names = ", ".join(list(self._rules.root.names)[:30])
            raise InvalidArguments(
                f"The arguments must be a JSON object; got {show(value, secret=not quote)}. "
                + (f"Its fields are: {names}." if names else "Send {} if there are none.")
            )
        return value, repairs
