"""What can be told of a condition before it runs: its mistakes, and what it reads."""

from functools import partial
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.base.misspelling import is_pattern
from toolcrib.policy.cel import functions
from toolcrib.policy.cel.arithmetic import exact
from toolcrib.policy.cel.library import FunctionError, children
from toolcrib.policy.cel.names import FACTS, FIELDS, RESERVED
from toolcrib.policy.cel.source import Source
from toolcrib.policy.cel.values import UndecidedError, Unsigned

Path = tuple[str, ...]

_EQUALITIES = ("_==_", "_!=_", "@in")
_SELECTS = ("_[_]", "_[?_]", "_?._")
_KEEP_ITEMS = ("value", "first", "last", "slice", "reverse", "distinct", "flatten")
_ARITHMETIC = ("_+_", "_-_", "_*_", "_/_", "-_", "math.abs")
_GIVE_DOUBLES = ("double", "math.ceil", "math.floor", "math.round", "math.trunc", "math.sqrt")
# A first operand that is always valid, to try a constant second one with.
_PROBES = {"matches": "", "inside": "/"}
_TRIED = {
    **dict.fromkeys((*_PROBES, "host"), ""),
    "timestamp": ". Write it with a time and a zone, as in '2024-05-15T00:00:00Z'",
    "duration": ". Write it in hours, minutes or seconds, as in '48h' or '1h30m'",
}


class Analysis:
    """A mistake raises `ToolcribError`, with its remedy."""

    def __init__(self, tree: Any, source: Source) -> None:
        self._source = source
        # Each path starts with a fact, such as "args".
        self.read: set[Path] = set()
        self.optional: set[Path] = set()
        """Those that it tests for, or can do without."""
        self.compared: set[tuple[Path, str]] = set()
        """Each path with a text that it, or one of its items, is compared with."""
        self.variables: set[str] = set()
        self.lookups: set[tuple[str, frozenset[str] | None]] = set()
        """Each tool with the names of its arguments, if those are written out."""
        self.calls: set[str] = set()
        self.ordered: set[Path] = set()
        """Those that it compares by size. These and `compared` may start with a variable, or with "calls"."""
        self.reached: set[Path] = set()
        """Likewise, all that it selects. These pass through lists, and through the variables of loops."""
        self.alias = self._origin(tree, {}, set())
        """The path that all of it stands for, if any."""
        self._note_texts(tree, {})
        self._visit(tree, frozenset())

    def _visit(self, node: Any, bound: frozenset[str]) -> None:
        call, loop, name = node.call, node.loop, node.ident.name.lstrip(".")
        if node.select.test_only and (path := self._path(node.select.operand, bound)):
            self._note(self.optional, (*path, node.select.field))
        elif (
            call.function == "@in"
            and call.args[0].constant.HasField("string")
            and (path := self._path(call.args[1], bound))
        ):
            self._note(self.optional, (*path, call.args[0].constant.string))
        elif path := self._path(node, bound):
            self._note(self.read, path)
        elif name and name not in bound and name.partition(".")[0] not in RESERVED:
            self.variables.add(name)
        elif node.HasField("loop"):
            for child in (loop.range, loop.start):
                self._visit(child, bound)
            for child in (loop.step, loop.result):
                self._visit(child, bound | {loop.variable, loop.accumulator})
        elif node.struct.message:
            raise ToolcribError("it makes a protobuf message. Write a map, or a plain value")
        elif "\0" in node.constant.string:
            raise ToolcribError(
                "a text holds a NUL character. Leave it out: such a value is always undecided"
            )
        else:
            for child in children(node):
                self._visit(child, bound)
            self._check_call(call.function, list(children(node)), is_method=call.HasField("target"))

    def _note_texts(self, node: Any, bound: dict[str, Path]) -> None:
        """`bound` has the variables of loops and of cel.bind, each with the path that it stands for."""
        call, loop = node.call, node.loop
        defaults: set[str] = set()

        path_of = partial(self._origin, bound=bound, defaults=defaults)
        self.reached.add(path_of(node))
        if call.function == "@in" and call.args[0].constant.string and (outer := path_of(call.args[1])):
            self.reached.add((*outer, call.args[0].constant.string))
        if call.function in _EQUALITIES:
            for one, other in (call.args, reversed(call.args)):
                texts = [each.constant for each in (other, *other.list.elements)]
                if path := path_of(one):
                    self.compared |= {
                        (path, each.string)
                        for each in texts
                        if each.HasField("string") and each.string not in defaults
                    }
        elif call.function in functions.ORDERS:
            self.ordered.update(filter(None, map(path_of, call.args)))
        inner = bound
        if node.HasField("loop"):
            inner = bound | {loop.variable: path_of(loop.range), loop.accumulator: path_of(loop.start)}
        for place, child in enumerate(children(node)):
            self._note_texts(child, inner if place > 1 else bound)

    def _origin(self, node: Any, bound: dict[str, Path], defaults: set[str]) -> Path:
        """Where its value comes from, unchanged. The texts that `orValue` may give go into `defaults`."""
        call, name = node.call, node.ident.name
        if call.function == "orValue":
            defaults.add(call.args[0].constant.string)
            return self._origin(call.target, bound, defaults)
        operand, keys = _selected(node)
        if operand and (outer := self._origin(operand, bound, defaults)):
            return (*outer, *keys)
        if name in bound:
            return bound[name]
        other = "calls" if call.function == "calls" else name
        return self._path(node, frozenset(bound)) or ((other,) if other else ())

    def _path(self, node: Any, bound: frozenset[str]) -> Path:
        """The fact and constant keys that `node` stands for, or () if it is anything else."""
        if node.HasField("ident"):
            path = tuple(node.ident.name.lstrip(".").split("."))
            return path if node.ident.name not in bound and path[0] in FACTS else ()
        call = node.call
        if node.HasField("select") and not node.select.test_only:
            operand, key = node.select.operand, node.select.field
        elif call.function in _SELECTS and call.args[1].constant.HasField("string"):
            operand, key = call.args[0], call.args[1].constant.string
        else:
            return ()
        if not (path := self._path(operand, bound)):
            return ()
        if call.function in ("_[?_]", "_?._"):
            self.optional.add((*path, key))
        return (*path, key)

    def _note(self, paths: set[Path], path: Path) -> None:
        fact, *keys = path
        fields = FIELDS.get(fact)
        if fields and keys and keys[0] not in fields:
            from difflib import get_close_matches  # Only a mistake pays for the import.

            close = get_close_matches(keys[0], fields, n=1)
            hint = f" Did you mean {fact}.{close[0]}?" if close else ""
            raise ToolcribError(f"{fact} has no {keys[0]!r}.{hint} Its fields are {', '.join(fields)}")
        if fields and len(keys) == 1 and paths is self.optional:
            raise ToolcribError(f"{fact}.{keys[0]} is always there. Write {fact}.{keys[0]} != null")
        paths.add(path)

    def _check_call(self, name: str, operands: list[Any], *, is_method: bool) -> None:
        if name in ("lookup", "calls") and not (tools := texts_in(operands[0])):
            raise ToolcribError(f"{name}() needs each tool's name written out, in quotes")
        if name == "trusted":
            self.read.add((name,))
        elif name == "calls":
            self.calls.update(tools or ())
        elif name == "lookup":
            if is_pattern(operands[0].constant.string):
                raise ToolcribError("lookup() takes one tool's name, not a pattern")
            keys = [entry.key.constant.string for entry in operands[1].struct.entries]
            is_known = operands[1].HasField("struct") and all(keys)
            self.lookups.add((operands[0].constant.string, frozenset(keys) if is_known else None))
        elif name in ("_/_", "_%_"):
            self._check_division(name, *operands)
        elif name in _TRIED:
            _try_constants(name, operands, is_method=is_method)

    def _check_division(self, name: str, left: Any, right: Any) -> None:
        dividend, divisor = constant_of(left), constant_of(right)
        if divisor == 0:
            raise ToolcribError("it divides by zero. Change the divisor")
        is_even = divisor == 1 or (dividend is not None and divisor and not exact(dividend) % exact(divisor))
        if name == "_/_" and not (is_even or _is_double(left) or _is_double(right)):
            first, second = map(self._source.text_of, (left, right))
            first = f"({first})" if left.call.function in ("_+_", "_-_", "_?_:_") else first
            quotient = f"{first} / {f'{int(divisor)}.0' if divisor else f'double({second})'}"
            raise ToolcribError(
                "CEL drops the remainder when it divides two whole numbers, and 600.0 may arrive as 600. "
                f"Write {quotient} for the exact quotient, or int({quotient}) to drop the remainder"
            )


def constant_of(node: Any) -> Any:
    """None for null, and for what is no constant."""
    for field, value in node.constant.ListFields():
        return Unsigned(value) if field.name == "uint" else value
    return None


def texts_in(node: Any) -> tuple[str, ...] | None:
    """Of a text or a list of texts, if each is written out."""
    texts = tuple(each.constant.string for each in (node.list.elements if node.HasField("list") else [node]))
    return texts if all(texts) else None


def _selected(node: Any) -> tuple[Any, Path]:
    """What it is a member of, with the member's name; or the list that it is one or some items of."""
    call, loop = node.call, node.loop
    if node.HasField("select"):
        return node.select.operand, (node.select.field,)
    if call.function in _SELECTS and (key := constant_of(call.args[1])) is not None:
        return call.args[0], (key,) if isinstance(key, str) else ()
    if loop.result.call.function == "@sortByAssociatedKeys":
        return loop.start, ()
    if loop.step.call.function in ("_?_:_", "_+_"):  # `filter` adds each item as it is, and `map` may.
        adding = loop.step.call if loop.step.call.function == "_+_" else loop.step.call.args[1].call
        added = [item.ident.name for each in adding.args for item in each.list.elements]
        return loop.range if added == [loop.variable] else None, ()
    return call.target if call.function in _KEEP_ITEMS else None, ()


def _is_double(node: Any) -> bool:
    name, operands = node.call.function, node.call.args
    if name == "_?_:_":
        return all(map(_is_double, operands[1:]))
    is_made_of_one = name in _ARITHMETIC and any(map(_is_double, operands))
    return bool(node.constant.HasField("double") or name in _GIVE_DOUBLES or is_made_of_one)


def _try_constants(name: str, operands: list[Any], *, is_method: bool) -> None:
    """Run a call whose operands are constants, to find a bad date, duration, pattern or folder now."""
    values = list(map(constant_of, operands))
    values[0] = _PROBES.get(name, values[0])
    try:
        if None not in values:
            functions.counted(name, len(values), is_method=is_method)(lambda _: None, *values)
    except UndecidedError as error:
        cause = error.words if isinstance(error, FunctionError) else error
        raise ToolcribError(f"a constant given to {name} is wrong: {cause}{_TRIED[name]}") from None
