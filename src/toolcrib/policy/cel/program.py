"""From a syntax tree to a function of a `Frame`, made of one closure for each node."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from toolcrib.policy.cel import functions
from toolcrib.policy.cel.analysis import constant_of, texts_in
from toolcrib.policy.cel.frame import TEXT_PER_STEP, Frame, Part, Program
from toolcrib.policy.cel.functions import expect, exported, item
from toolcrib.policy.cel.library import children
from toolcrib.policy.cel.names import FACTS, FIELDS, RESERVED, TYPES
from toolcrib.policy.cel.source import Source
from toolcrib.policy.cel.values import BAD_TYPE, Maybe, Type, UndecidedError, plain

Bound = Mapping[str, Program]
"""The variables of the loops and bindings that a node is within."""

_SETTLED_BY = {"_&&_": False, "_||_": True}
_CHOICE = "_?_:_"
_STEPS_DOWN = ("_[_]", "_[?_]", "_?._", "first", "last", "value")
_FAULTS = (TypeError, ValueError, ArithmeticError, RuntimeError)
"""What Python or the library raises for a wrong operand. Its text may quote a value."""
_UNSET = object()


class Builder:
    def __init__(self, source: Source) -> None:
        self._text_of = source.text_of

    def condition(self, node: Any) -> Program:
        """Like `value`, and it notes which of its tests decide."""
        name, operands = node.call.function, node.call.args
        if name in (*_SETTLED_BY, _CHOICE):
            return _branching(name, operands, list(map(self.condition, operands)))
        text, program = self._text_of(node), self.value(node, {})

        def test(frame: Frame) -> Any:
            frame.deciding.append(text)
            return program(frame)

        return test

    def value(self, node: Any, bound: Bound) -> Program:
        program = self._build(node, bound)
        if not self._is_shown(node, bound):
            return program
        part = Part(self._text_of(node), program)

        def noted(frame: Frame) -> Any:
            value = frame.read[part] = program(frame)
            return value

        return noted

    def _is_shown(self, node: Any, bound: Bound) -> bool:
        """Whether it is a fact, a variable or a total, or some member of one."""
        names = (each.ident.name for each in _all(node) if each.HasField("ident"))
        root = node
        while (root.HasField("select") and not root.select.test_only) or root.call.function in _STEPS_DOWN:
            root = next(children(root))
        if root.call.function in ("sum", "calls", "lookup", "links", "commands"):
            return bound.keys().isdisjoint(names) and (root is not node or root.call.function != "lookup")
        return root.HasField("ident") and not _is_type(root.ident.name) and bound.keys().isdisjoint(names)

    def _build(self, node: Any, bound: Bound) -> Program:
        if node.HasField("constant"):
            constant = constant_of(node)
            return lambda _: constant
        if node.HasField("ident"):
            return bound.get(node.ident.name) or _named(node.ident.name.lstrip("."))
        if node.HasField("select"):
            return self._select(node, bound)
        if node.HasField("loop"):
            build = self._bind if node.loop.variable == "#unused" else self._loop
            return build(node.loop, bound)
        if node.HasField("call"):
            return self._call(node, bound)
        operands = [self.value(child, bound) for child in children(node)]
        if node.HasField("list"):
            return _list(operands, set(node.list.optional))
        return _map(operands, [entry.optional for entry in node.struct.entries])

    def _select(self, node: Any, bound: Bound) -> Program:
        operand, field, text = node.select.operand, node.select.field, self._text_of(node)
        if operand.ident.name in FIELDS and operand.ident.name not in bound:
            return _named(f"{operand.ident.name}.{field}")
        outer = self._build(operand, bound)

        def has(frame: Frame) -> bool:
            holder = outer(frame)
            return (
                field in holder if isinstance(holder, dict) else item(expect(Maybe, holder), field).has_value
            )

        def select(frame: Frame) -> Any:
            if isinstance(holder := outer(frame), dict) and field in holder:
                return plain(holder[field])
            if type(holder) is Maybe:
                return item(holder, field)
            raise UndecidedError(f"{text} is missing")

        return has if node.select.test_only else select

    def _call(self, node: Any, bound: Bound) -> Program:
        name, nodes = node.call.function, list(children(node))
        operands = [
            (self._build if name in _STEPS_DOWN and not place else self.value)(each, bound)
            for place, each in enumerate(nodes)
        ]
        if name in (*_SETTLED_BY, _CHOICE):
            return _branching(name, nodes, operands)
        if name in ("or", "orValue"):
            return _otherwise(name == "orValue", *operands)
        if name == "calls":
            tools = texts_in(nodes[0]) or ()
            return lambda frame: frame.calls(tools)
        if name == "lookup":
            tool, arguments = nodes[0].constant.string, operands[1]
            return lambda frame: plain(frame.lookup(tool, exported(arguments(frame), frame.spend)))
        if name in ("trusted", "links", "commands"):
            return lambda frame: getattr(frame, name)(operands[0](frame))
        text = self._text_of(node)
        if name == "_[_]":
            return _applied(text, _index, operands, is_counted=False)
        if name in ("_==_", "_!=_") and nodes[0].HasField("constant"):
            operands.reverse()  # `equal` looks for the owner's word on the right.
        if name in functions.QUICK:
            return _applied(text, functions.QUICK[name], operands, is_counted=False)
        function = functions.counted(name, len(operands), is_method=node.call.HasField("target"))
        return _applied(text, function, operands, is_counted=True)

    def _bind(self, loop: Any, bound: Bound) -> Program:
        """`cel.bind`. Its value is worked out when it is first read."""
        slot, start = object(), self.value(loop.start, bound)

        def local(frame: Frame) -> Any:
            if (value := frame.locals[slot]) is _UNSET:
                value = frame.locals[slot] = start(frame)
            return value

        result = self.value(loop.result, {**bound, loop.accumulator: local})

        def bind(frame: Frame) -> Any:
            frame.locals[slot] = _UNSET
            return result(frame)

        return bind

    def _loop(self, loop: Any, bound: Bound) -> Program:
        """One of the macros, told apart by the step that the parser has made of it."""
        slot, step, items = object(), loop.step.call, self.value(loop.range, bound)
        inner = {**bound, loop.variable: lambda frame: plain(frame.locals[slot])}
        if step.function in _SETTLED_BY:
            test = self.value(step.args[1], inner)
            return _quantifier(_SETTLED_BY[step.function], items, slot, test, Part(loop.variable, None))
        keeps = self.value(step.args[0], inner) if step.function == _CHOICE else lambda _: True
        added = (step.args[1].call if step.function == _CHOICE else step).args[1]
        is_count = added.HasField("constant")
        made = self.value(added if is_count else added.list.elements[0], inner)

        def collect(frame: Frame) -> Any:
            results = []
            frame.spend(len(found := expect(list | dict, items(frame))))
            for each in found:
                frame.locals[slot] = each
                if expect(bool, keeps(frame)):
                    results.append(made(frame))
            return len(results) == 1 if is_count else results

        return collect


def _all(node: Any) -> Iterator[Any]:
    yield node
    for child in children(node):
        yield from _all(child)


def _is_type(name: str) -> bool:
    return name in TYPES or name.startswith("google.")


def _named(name: str) -> Program:
    if _is_type(name):
        kind = Type(name)
        return lambda _: kind
    if name in FIELDS:
        return lambda frame: {field: getattr(getattr(frame, name), field) for field in FIELDS[name]}
    if name.partition(".")[0] not in FACTS:
        return lambda frame: frame.variable(name)
    read = attrgetter(name)
    return lambda frame: plain(read(frame))


class _MissingError(UndecidedError):
    pass


def _index(holder: Any, key: Any) -> Any:
    if not (found := item(holder, key)).has_value and type(holder) is not Maybe:
        raise _MissingError
    return found if type(holder) is Maybe else found.value


def _applied(
    text: str, function: Callable[..., Any], operands: list[Program], *, is_counted: bool
) -> Program:
    """If the function fails, the cause says where."""
    if is_counted:
        operands = [attrgetter("spend"), *operands]

    def apply(frame: Frame) -> Any:
        values = [operand(frame) for operand in operands]
        for each in values:
            if type(each) in (str, bytes) and len(each) > TEXT_PER_STEP:
                frame.spend(len(each) // TEXT_PER_STEP)
        try:
            return function(*values)
        except _MissingError:
            raise UndecidedError(f"{text} is missing") from None
        except UndecidedError as error:
            error.args = (f"in {text}, {error}",)
            raise
        except _FAULTS:
            raise UndecidedError(f"in {text}, {BAD_TYPE}") from None

    return apply


def _branching(name: str, nodes: Sequence[Any], operands: Sequence[Program]) -> Program:
    """`&&`, `||` or `?:`. A frame that `is_thorough` also runs the operand that the first makes needless."""

    def may_ask(node: Any) -> bool:
        return any(e.call.function == "trusted" or e.ident.name not in ("", *RESERVED) for e in _all(node))

    def thorough(frame: Frame) -> Any:
        answer = operands[0](frame)
        if frame.is_thorough and type(answer) is bool and answer in needless:
            frame.run_anyway(needless[answer], may_fail=is_guard)  # What has() guards is meant to fail.
        return answer

    places = {False: 1, True: 2} if name == _CHOICE else {_SETTLED_BY[name]: 1}
    needless = {answer: operands[place] for answer, place in places.items() if may_ask(nodes[place])}
    is_guard = any(each.select.test_only for each in _all(nodes[0]))
    tests = (thorough if needless else operands[0], *operands[1:])
    return _choice(*tests) if name == _CHOICE else _either(_SETTLED_BY[name], *tests)


def _either(settled_by: bool, left: Program, right: Program) -> Program:
    """One side that settles it does so whatever is wrong with the other."""

    def either(frame: Frame) -> bool:
        start, doubt = len(frame.deciding), None
        try:
            if expect(bool, left(frame)) == settled_by:
                return settled_by
        except UndecidedError as error:
            doubt, frame.is_complete = error, False
        middle = len(frame.deciding)
        try:
            answer: bool = expect(bool, right(frame))
        except UndecidedError:
            if not doubt:
                del frame.deciding[start:middle]
                raise
        else:
            if answer is settled_by:
                del frame.deciding[start:middle]
            if answer is settled_by or not doubt:
                return answer
        del frame.deciding[middle:]
        raise doubt

    return either


def _quantifier(settled_by: bool, items: Program, slot: object, test: Program, shown: Part) -> Program:
    def quantify(frame: Frame) -> bool:
        doubt = None
        for each in (rest := iter(expect(list | dict, items(frame)))):
            frame.locals[slot] = each
            frame.spend(1)
            try:
                if expect(bool, test(frame)) == settled_by:
                    frame.read[shown] = each
                    for other in rest if frame.is_thorough else ():
                        frame.locals[slot] = other
                        frame.spend(1)
                        frame.run_anyway(test)
                    return settled_by
            except UndecidedError as error:
                doubt, frame.is_complete = doubt or error, False
        if doubt:
            raise doubt
        return not settled_by

    return quantify


def _choice(test: Program, then: Program, otherwise: Program) -> Program:
    return lambda frame: then(frame) if expect(bool, test(frame)) else otherwise(frame)


def _otherwise(is_unwrapped: bool, first: Program, second: Program) -> Program:
    def otherwise(frame: Frame) -> Any:
        if not (maybe := expect(Maybe, first(frame))).has_value:
            return second(frame)
        return maybe.value if is_unwrapped else maybe

    return otherwise


def _list(items: list[Program], optional: set[int]) -> Program:
    def with_optionals(frame: Frame) -> list[Any]:
        maybes = [
            each(frame) if place in optional else Maybe(each(frame)) for place, each in enumerate(items)
        ]
        return [each.value for each in maybes if expect(Maybe, each).has_value]

    return with_optionals if optional else lambda frame: [each(frame) for each in items]


def _map(operands: list[Program], optional: list[bool]) -> Program:
    entries = list(zip(operands[::2], operands[1::2], optional, strict=True))

    def make(frame: Frame) -> dict[Any, Any]:
        made = {}
        for key_of, value_of, is_optional in entries:
            if (key := expect(str | int, key_of(frame))) in made:
                raise UndecidedError("a map has one key twice")
            if not is_optional:
                made[key] = value_of(frame)
            elif (maybe := expect(Maybe, value_of(frame))).has_value:
                made[key] = maybe.value
        return made

    return make
