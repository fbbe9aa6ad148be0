"""cel-expr-python: it checks a condition's text, gives its syntax tree, and runs single functions."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import product
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    message_factory,
    timestamp_pb2,
    wrappers_pb2,
)

from toolcrib.policy.cel.names import RESERVED
from toolcrib.policy.cel.values import BAD_TYPE, UndecidedError, Unsigned

Type = cel.Type
_MAP = Type.Map(Type.STRING, Type.DYN)
_TEXTS = Type.List(Type.STRING)
_ITEMS = Type.List(Type.DYN)
# A dotted name gives a field its type. The checker reads has() of such a name as the field itself.
_VARIABLES = {
    "args": _MAP,
    "caller": _MAP,
    "caller.id": Type.STRING,
    "caller.roles": _TEXTS,
    "caller.attributes": _MAP,
    "tool": _MAP,
    "tool.name": Type.STRING,
    "tool.risk": Type.STRING,
    "tool.labels": _TEXTS,
    "earlier": _MAP,
    "earlier.args": _MAP,
    "now": Type.TIMESTAMP,
    "user_messages": _TEXTS,
}
_TIME, _SPAN = Type.TIMESTAMP, Type.DURATION
_PAIRS = list(product((Type.INT, Type.UINT, Type.DOUBLE), repeat=2))
_ARITHMETIC = [(*pair, Type.DYN) for pair in _PAIRS]
_ORDERS = [
    *((*pair, Type.BOOL) for pair in _PAIRS),
    *((kind, kind, Type.BOOL) for kind in (Type.STRING, Type.BYTES, Type.BOOL, _TIME, _SPAN)),
]
# Each row has the operands' types, and then the result's. These take any two numbers, unlike CEL's own,
# which cannot be extended.
_OPERATORS = {
    "_+_": [
        *_ARITHMETIC,
        *((kind, kind, kind) for kind in (Type.STRING, Type.BYTES, Type.LIST, _SPAN)),
        *((_TIME, _SPAN, _TIME), (_SPAN, _TIME, _TIME)),
    ],
    "_-_": [*_ARITHMETIC, (_TIME, _TIME, _SPAN), (_TIME, _SPAN, _TIME), (_SPAN, _SPAN, _SPAN)],
    **dict.fromkeys(("_*_", "_/_", "_%_"), _ARITHMETIC),
    **dict.fromkeys(("_<_", "_<=_", "_>_", "_>=_"), _ORDERS),
}
_FUNCTIONS: dict[str, list[tuple[cel.Type, ...]]] = {
    "inside": [(Type.STRING, Type.STRING, Type.BOOL)],
    "host": [(Type.STRING, Type.STRING)],
    "lookup": [(Type.STRING, _MAP, Type.DYN)],
    "calls": [(Type.STRING, _ITEMS), (_TEXTS, _ITEMS)],
    "trusted": [(Type.DYN, Type.BOOL)],
    "links": [(Type.DYN, _TEXTS)],
    "commands": [(Type.STRING, _ITEMS)],
    "sum": [(_ITEMS, Type.DYN)],
}
_OPERANDS = ("a", "b", "c", "d")

# The library gives its syntax tree only as a serialized `cel.expr.CheckedExpr`, and ships no class for it.
# These are the fields that we read, as name:number:type, with * for repeated.
_MESSAGES = {
    "CheckedExpr": "expr:4:Expr source:5:SourceInfo",
    "ParsedExpr": "expr:2:Expr",
    "SourceInfo": "positions:4:*Position",
    "Position": "id:1:int64 offset:2:int32",
    "Expr": "id:2:int64 constant:3:Constant ident:4:Ident select:5:Select call:6:Call list:7:List "
    "struct:8:Struct loop:9:Comprehension",
    "Constant": "bool:2:bool int:3:int64 uint:4:uint64 double:5:double string:6:string bytes:7:bytes",
    "Ident": "name:1:string",
    "Select": "operand:1:Expr field:2:string test_only:3:bool",
    "Call": "target:1:Expr function:2:string args:3:*Expr",
    "List": "elements:1:*Expr optional:2:*int32",
    "Struct": "message:1:string entries:2:*Entry",
    "Entry": "key:3:Expr value:4:Expr optional:5:bool",
    "Comprehension": "variable:1:string range:2:Expr accumulator:3:string start:4:Expr condition:5:Expr "
    "step:6:Expr result:7:Expr",
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="cel.proto", package="cel.expr")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number, kind in (field.split(":") for field in fields.split()):
            label = "LABEL_REPEATED" if kind.startswith("*") else "LABEL_OPTIONAL"
            kind = kind.lstrip("*")
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=int(number), label=label, **typed)
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {name: classes[f"cel.expr.{name}"] for name in _MESSAGES}


_CLASSES = _message_classes()


def _extensions() -> list[cel.CelExtensionBase]:
    return [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]


@lru_cache(maxsize=64)
def _checker(variables: frozenset[str]) -> cel.Env:
    config = {"stdlib": {"exclude_functions": [{"name": name} for name in _OPERATORS]}}
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(json.dumps(config)),
        variables=_VARIABLES | dict.fromkeys(variables, Type.DYN),
        extensions=_extensions(),
        functions=[
            cel.FunctionDecl(
                name, [cel.Overload(f"{name}{n}", row[-1], row[:-1]) for n, row in enumerate(rows)]
            )
            for name, rows in (_OPERATORS | _FUNCTIONS).items()
        ],
    )


def check(text: str) -> tuple[Any, str, dict[int, int]]:
    """Give the syntax tree, its type's name, and each node's place. Any unknown name may be a variable."""
    parsed = _decoded("ParsedExpr", _checker(frozenset()).compile(text, disable_check=True))
    compiled = _checker(frozenset(_free_names(parsed.expr)) - RESERVED).compile(text)
    checked = _decoded("CheckedExpr", compiled)
    positions = {each.id: each.offset for each in checked.source.positions}
    return checked.expr, compiled.return_type().name(), positions


def _decoded(name: str, compiled: cel.Expression) -> Any:
    return _CLASSES[name].FromString(any_pb2.Any.FromString(compiled.serialize()).value)


def _free_names(node: Any) -> set[str]:
    names = {node.ident.name} if node.HasField("ident") else set().union(*map(_free_names, children(node)))
    inner = {node.loop.variable, node.loop.accumulator}
    return (
        names - inner | _free_names(node.loop.range) | _free_names(node.loop.start) if any(inner) else names
    )


def children(node: Any) -> Iterator[Any]:
    if node.HasField("select"):
        yield node.select.operand
    elif node.HasField("call"):
        if node.call.HasField("target"):
            yield node.call.target
        yield from node.call.args
    elif node.HasField("list"):
        yield from node.list.elements
    elif node.HasField("struct"):
        for entry in node.struct.entries:
            yield from (entry.key, entry.value)
    elif node.HasField("loop"):
        yield from (node.loop.range, node.loop.start, node.loop.step, node.loop.result)


class FunctionError(UndecidedError):
    def __init__(self, words: str) -> None:
        super().__init__(BAD_TYPE)
        self.words = words
        """The library's own, which may quote a value."""


@lru_cache(maxsize=1)
def _runner() -> cel.Env:
    return cel.NewEnv(variables=dict.fromkeys(_OPERANDS, Type.DYN), extensions=_extensions())


@lru_cache(maxsize=256)
def function(name: str, count: int, *, is_method: bool) -> Callable[..., Any]:
    """One of the library's, for so many operands. They must be of Python's exact built-in types."""
    names = _OPERANDS[:count]
    text = f"a.{name}({', '.join(names[1:])})" if is_method else f"{name}({', '.join(names)})"
    program = _runner().compile(text, disable_check=True)

    def run(*operands: Any) -> Any:
        result = program.eval(data=dict(zip(names, map(_as_message, operands), strict=True)))
        if (kind := result.type().name()) == "ERROR":
            raise FunctionError(str(result.value()).partition(": ")[2])
        value = result.plain_value()
        return Unsigned(value) if kind == "UINT" else bytes(value) if kind == "BYTES" else value

    return run


def _as_message(value: Any) -> Any:
    """Where it does not know a value's type, the library takes these only as protobuf has them."""
    if type(value) is Unsigned:
        return wrappers_pb2.UInt64Value(value=value)
    if isinstance(value, datetime):
        (timestamp := timestamp_pb2.Timestamp()).FromDatetime(value)
        return timestamp
    if isinstance(value, timedelta):
        (duration := duration_pb2.Duration()).FromTimedelta(value)
        return duration
    return list(map(_as_message, value)) if isinstance(value, list) else value
