"""From CEL text to a program: find its mistakes, note what it reads, and make its arithmetic exact."""

import copy
import decimal
import difflib
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import ToolcribError
from toolcrib.policy import cel_library
from toolcrib.policy.cel_values import BINARY, EXACT, UNARY, to_decimal

Path = tuple[str, ...]

FIELDS = {
    "caller": ("id", "roles", "tenant", "attributes"),
    "tool": ("name", "risk", "labels"),
    "earlier": ("args", "result"),
}
_VARIABLES = {"args", "now", *FIELDS}
_TYPES = {"bool": {"BOOL", "DYN"}, "number": {"INT", "UINT", "DOUBLE", "DYN"}}
_WANTED = {"bool": "true or false, as in args.amount <= 500", "number": "a number, as in args.amount"}
_MOST_CHARS = 20_000
_ALWAYS_REPLACED = {*UNARY, "sort", "@sortByAssociatedKeys"}
_EQUALITIES = ("_==_", "_!=_", "@in")
# These give a type or an optional, which no function of ours can be given.
_OPAQUE = {
    "type",
    "_?._",
    "_[?_]",
    "or",
    "first",
    "last",
    "optional.of",
    "optional.ofNonZeroValue",
    "optional.none",
}
_REFUSED = {
    "math.sqrt": "math.sqrt() is not exact. Square the other side instead",
    **dict.fromkeys(
        ["math.isNaN", "math.isInf", "math.isFinite"], "every number here is finite. Leave that test out"
    ),
}
# A first operand that is always valid, to try a constant second one with.
_PROBES = {"matches": "", "inside": "/"}
_EXAMPLES = {
    "timestamp": ". Write it with a time and a zone, as in '2024-05-15T00:00:00Z'",
    "duration": ". Write it in hours, minutes or seconds, as in '48h' or '1h30m'",
}


class Compiled:
    """A program, and the paths that it reads. A mistake raises `ToolcribError`, with its remedy."""

    def __init__(self, text: str, *, has_earlier: bool, gives: str) -> None:
        self._has_earlier = has_earlier
        # Each path starts with a variable as CEL names it, such as "args" or "caller.roles".
        self.read: set[Path] = set()
        self.tested: set[Path] = set()
        self.optional: set[Path] = set()
        self.compared: set[tuple[Path, str]] = set()
        """Each path with a text that it, or one of its items, is compared with."""
        if len(text) > _MOST_CHARS:
            raise ToolcribError(f"it is over {_MOST_CHARS:,} characters. Split it into several conditions")
        try:
            tree, kind, self._numeric = cel_library.check(text)
        except DecodeError:
            raise ToolcribError("it is nested too deeply. Split it into several conditions") from None
        except (RuntimeError, TypeError) as error:
            cause = str(error).removeprefix("INVALID_ARGUMENT: ").removesuffix(" [INVALID_ARGUMENT]")
            raise ToolcribError(
                f"it is not valid CEL.\n{cause}\nThe variables are args, caller, tool, earlier and now. "
                "Put text in quotes, join tests with && and ||, and write an argument whose name is not "
                "plain ASCII as args['订单号']. If an int meets a double, put dyn() around one of them"
            ) from None
        if kind not in _TYPES[gives] or (gives == "bool" and tree.call.function in BINARY):
            raise ToolcribError(f"it must give {_WANTED[gives]}")
        self._note_texts(tree, {})
        for path, literal in sorted(self.compared):
            if path == ("tool", "risk") and literal not in list(RiskLevel):
                raise ToolcribError(f"tool.risk is 'low', 'medium' or 'high', never {literal!r}")
        self._visit(tree, frozenset())
        self.program = cel_library.program(tree)
        try:
            self.program.eval(data={})  # The library plans a program on first use.
        except RuntimeError as error:
            raise ToolcribError(f"CEL cannot run it: {error}") from None

    def _visit(self, node: Any, bound: frozenset[str]) -> None:
        call = node.call
        if node.select.test_only and (path := self._path(node.select.operand, bound)):
            self._note(self.tested, (*path, node.select.field))
        elif (
            call.function == "@in"
            and call.args[0].constant.HasField("string")
            and (path := self._path(call.args[1], bound))
        ):
            self._note(self.tested, (*path, call.args[0].constant.string))
            call.function = cel_library.replacement("@in")
        elif path := self._path(node, bound):
            self._note(self.read, path)
        elif node.HasField("loop"):
            loop = node.loop
            for child in (loop.range, loop.start):
                self._visit(child, bound)
            for child in (loop.condition, loop.step):
                self._visit(child, bound | {loop.variable, loop.accumulator})
            self._visit(loop.result, bound | {loop.accumulator})
        elif node.HasField("constant"):
            _normalize_constant(node.constant)
        else:
            for child in _children(node):
                self._visit(child, bound)
            if node.HasField("call"):
                self._rewrite_call(node)

    def _note_texts(self, node: Any, bound: dict[str, Path]) -> None:
        """`bound` has the variables of loops and of cel.bind, each with the path that it stands for."""
        call, loop = node.call, node.loop
        defaults: set[str] = set()

        def path_of(each: Any) -> Path:
            if each.call.function == "orValue":
                defaults.add(each.call.args[0].constant.string)
                return path_of(each.call.target)
            if each.HasField("select") and (outer := path_of(each.select.operand)):
                return (*outer, each.select.field)
            return bound.get(each.ident.name) or self._path(each, frozenset(bound))

        if node.HasField("loop"):
            inner = bound | {loop.variable: path_of(loop.range), loop.accumulator: path_of(loop.start)}
            for child, names in (
                (loop.range, bound),
                (loop.start, bound),
                (loop.step, inner),
                (loop.result, inner),
            ):
                self._note_texts(child, names)
        elif call.function in _EQUALITIES:
            for one, other in (call.args, reversed(call.args)):
                texts = [each.constant for each in (other, *other.list.elements)]
                if path := full_path(path_of(one)):
                    self.compared |= {
                        (path, each.string)
                        for each in texts
                        if each.HasField("string") and each.string not in defaults
                    }
        elif call.function in cel_library.ORDERS and ("tool", "risk") in map(
            full_path, map(path_of, call.args)
        ):
            raise ToolcribError("as text, 'high' is below 'low'. Write tool.risk in ['medium', 'high']")
        for child in _children(node):
            self._note_texts(child, bound)

    def _path(self, node: Any, bound: frozenset[str]) -> Path:
        """The variable and constant keys that `node` stands for, or () if it is anything else."""
        if node.HasField("ident"):
            name = node.ident.name
            return (name,) if name not in bound and name.partition(".")[0] in _VARIABLES else ()
        call = node.call
        if node.HasField("select") and not node.select.test_only:
            operand, key = node.select.operand, node.select.field
        elif call.function in ("_[_]", "_[?_]", "_?._") and call.args[1].constant.HasField("string"):
            operand, key = call.args[0], call.args[1].constant.string
        else:
            return ()
        if not (path := self._path(operand, bound)):
            return ()
        if call.function in ("_[?_]", "_?._"):
            self.optional.add((*path, key))
        return (*path, key)

    def _note(self, paths: set[Path], path: Path) -> None:
        variable, *keys = full_path(path)
        if variable == "earlier" and not self._has_earlier:
            raise ToolcribError('it reads `earlier`, but names no earlier call. Add after = ["tool_name"]')
        fields = FIELDS.get(variable)
        if fields and keys and keys[0] not in fields:
            close = difflib.get_close_matches(keys[0], fields, n=1)
            hint = f" Did you mean {variable}.{close[0]}?" if close else ""
            raise ToolcribError(f"{variable} has no {keys[0]!r}.{hint} Its fields are {', '.join(fields)}")
        if fields and len(keys) == 1 and paths is self.tested:
            raise ToolcribError(f"{variable}.{keys[0]} is always there. Write {variable}.{keys[0]} != null")
        paths.add(path)

    def _rewrite_call(self, node: Any) -> None:
        name = node.call.function
        if name in _REFUSED:
            raise ToolcribError(_REFUSED[name])
        if name in ("_/_", "_%_"):
            _check_divisor(name, node.call.args[1].constant)
        if name in _ALWAYS_REPLACED or (name in BINARY and node.id in self._numeric):
            node.call.function = cel_library.replacement(name)
        _try_constants(node, name)
        if _may_be_unsound(name, node.call.args):
            node.call.function = cel_library.replacement(name)
            if name in ("_==_", "_!=_") and node.call.args[0].HasField("constant"):
                node.call.args.reverse()  # `equal` looks for the owner's word on the right.


def full_path(path: Path) -> Path:
    return path and (*path[0].split("."), *path[1:])


def _children(node: Any) -> Iterator[Any]:
    if node.HasField("select"):
        yield node.select.operand
    if node.call.HasField("target"):
        yield node.call.target
    yield from node.call.args
    yield from node.list.elements
    for entry in node.struct.entries:
        if entry.HasField("key"):
            yield entry.key
        yield entry.value


def _may_be_unsound(name: str, operands: Any) -> bool:
    """Whether CEL's own comparison could answer for values that cannot be compared."""
    if name in cel_library.ORDERS:
        return not any(each.constant.HasField("int") or each.constant.HasField("double") for each in operands)
    return name in _EQUALITIES and not any(each.call.function in _OPAQUE for each in operands)


def _normalize_constant(constant: Any) -> None:
    if "\0" in constant.string:
        raise ToolcribError("a text holds a NUL character. Leave it out: such a value is always undecided")
    if constant.HasField("double"):
        if abs(constant.double) >= 2**53:
            raise ToolcribError(f"{constant.double} is not exact. Write it as a whole number, in digits")
        if constant.double.is_integer():
            constant.int = int(constant.double)
            constant.ClearField("double")


def _check_divisor(name: str, constant: Any) -> None:
    """Refuse a division that would have an exact answer for some amounts and none for others."""
    divisor = constant.int or constant.double
    if constant.HasField("int") and not divisor:
        raise ToolcribError("it divides by zero. Change the divisor")
    if name == "_/_":
        try:
            EXACT.divide(1, to_decimal(divisor))
        except decimal.DecimalException:
            raise ToolcribError(
                "only division by a constant such as 2, 4, 5 or 100 is exact. "
                "Multiply the other side instead: write a <= b * 3 for a / 3 <= b"
            ) from None


def _try_constants(node: Any, name: str) -> None:
    """Run a call whose operands are constants, to find a bad date, duration, pattern or folder now."""
    if name in _PROBES:
        node = copy.deepcopy(node)
        first = next(_children(node))
        first.Clear()
        first.constant.string = _PROBES[name]
    if name not in _OPAQUE and all(child.HasField("constant") for child in _children(node)):
        result = cel_library.program(node).eval(data={})
        if result.type().name() == "ERROR":
            cause = str(result.value()).partition(": ")[2]
            raise ToolcribError(f"a constant given to {name} is wrong: {cause}{_EXAMPLES.get(name, '')}")
