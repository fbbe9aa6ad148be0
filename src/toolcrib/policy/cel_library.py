"""cel-expr-python, set up once: an environment that checks text, and one that runs syntax trees."""

import json
import operator
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from itertools import product
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

from toolcrib.policy.cel_values import BINARY, UNARY, host, inside, to_cel, to_number
from toolcrib.policy.comparing import equal, is_among, ordered_texts, sort_by

Type = cel.Type
_MAP = Type.Map(Type.STRING, Type.DYN)
# A dotted name gives a field its type. The checker reads has() of such a name as the field itself.
_VARIABLES = {
    "args": _MAP,
    "caller": _MAP,
    "caller.id": Type.STRING,
    "caller.roles": Type.List(Type.STRING),
    "caller.attributes": _MAP,
    "tool": _MAP,
    "tool.name": Type.STRING,
    "tool.risk": Type.STRING,
    "tool.labels": Type.List(Type.STRING),
    "earlier": _MAP,
    "earlier.args": _MAP,
    "now": Type.TIMESTAMP,
}
_NUMBERS = (Type.INT, Type.UINT, Type.DOUBLE)
_NUMERIC = "numeric"
_ORDERED = (Type.BYTES, Type.BOOL, Type.TIMESTAMP, Type.DURATION)
_COMPARED = (Type.STRING, *_NUMBERS, Type.NULL, Type.LIST, Type.MAP, *_ORDERED)
ORDERS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}

# The library gives its syntax tree only as a serialized `cel.expr.CheckedExpr`, and ships no class for it.
# These are the fields that we read, as name:number:type, with * for repeated. Protobuf keeps all the others.
_MESSAGES = {
    "CheckedExpr": "references:2:*ReferenceEntry expr:4:Expr",
    "ParsedExpr": "expr:2:Expr",
    "ReferenceEntry": "id:1:int64 reference:2:Reference",
    "Reference": "overloads:3:*string",
    "Expr": "id:2:int64 constant:3:Constant ident:4:Ident select:5:Select call:6:Call list:7:List "
    "struct:8:Struct loop:9:Comprehension",
    "Constant": "int:3:int64 double:5:double string:6:string",
    "Ident": "name:1:string",
    "Select": "operand:1:Expr field:2:string test_only:3:bool",
    "Call": "target:1:Expr function:2:string args:3:*Expr",
    "List": "elements:1:*Expr",
    "Struct": "entries:2:*Entry",
    "Entry": "key:3:Expr value:4:Expr",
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


def _environment(functions: Iterable[cel.FunctionDecl], config: cel.EnvConfig | None = None) -> cel.Env:
    text = [Type.STRING]
    extensions = (
        ext_bindings.ExtBindings,
        ext_lists.ExtLists,
        ext_math.ExtMath,
        ext_optional.ExtOptional,
        ext_strings.ExtStrings,
    )
    return cel.NewEnv(
        config=config,
        variables=_VARIABLES,
        extensions=[extension() for extension in extensions],
        functions=[
            cel.FunctionDecl("inside", [cel.Overload("inside", Type.BOOL, text * 2, impl=inside)]),
            cel.FunctionDecl("host", [cel.Overload("host", Type.STRING, text, impl=host)]),
            *functions,
        ],
    )


def _checker() -> cel.Env:
    """Let operators take any two numbers. CEL's own cannot be extended, so they are declared anew."""
    time, span = Type.TIMESTAMP, Type.DURATION
    others = {
        "_+_": [
            *((kind, kind, kind) for kind in (Type.STRING, Type.BYTES, Type.LIST, span)),
            (time, span, time),
            (span, time, time),
        ],
        "_-_": [(time, time, span), (time, span, time), (span, span, span)],
    }
    ordered = [(kind, kind, Type.BOOL) for kind in (Type.STRING, *_ORDERED)]
    names = [*BINARY, *ORDERS]
    functions = []
    for name in names:
        gives, rest = (Type.DYN, others.get(name, [])) if name in BINARY else (Type.BOOL, ordered)
        overloads = [
            cel.Overload(f"{_NUMERIC}{name}{index}", gives, pair)
            for index, pair in enumerate(product(_NUMBERS, repeat=2))
        ]
        overloads += [cel.Overload(f"{name}{index}", row[2], row[:2]) for index, row in enumerate(rest)]
        functions.append(cel.FunctionDecl(name, overloads))
    config = {"stdlib": {"exclude_functions": [{"name": name} for name in names]}}
    return _environment(functions, cel.NewEnvConfigFromYaml(json.dumps(config)))


def replacement(name: str) -> str:
    """The name of our version of one of CEL's functions. No text can spell it."""
    return f"@toolcrib:{name}"


def _replacements() -> Iterable[cel.FunctionDecl]:
    overloads: dict[str, list[cel.Overload]] = {}

    def add(name: str, function: Callable[..., Any], *parameters: cel.Type, member: bool = False) -> None:
        known = overloads.setdefault(replacement(name), [])
        known.append(cel.Overload(f"{name}#{len(known)}", Type.DYN, parameters, member, function))

    for (name, function), left, right in product(BINARY.items(), _NUMBERS, _NUMBERS):
        add(name, function, left, right)
    for (name, function), number in product(UNARY.items(), _NUMBERS):
        add(name, function, number)
    for name, order in ORDERS.items():
        add(name, partial(ordered_texts, order), Type.STRING, Type.STRING)
        for pair in (*product(_NUMBERS, repeat=2), *zip(_ORDERED, _ORDERED, strict=True)):
            add(name, order, *pair)
    for pair in product(_COMPARED, repeat=2):  # The library has no overload that takes any value.
        add("_==_", equal, *pair)
        add("_!=_", lambda left, right: not equal(left, right), *pair)
    for pair in product(_COMPARED, (Type.LIST, Type.MAP)):
        add("@in", is_among, *pair)
    add("double", lambda text: to_number(Decimal(text)), Type.STRING)
    add("_+_", operator.add, Type.STRING, Type.STRING)
    add("_+_", lambda left, right: to_cel(left + right), Type.LIST, Type.LIST)
    add("sort", lambda items: sort_by(items, items), Type.LIST, member=True)
    add("@sortByAssociatedKeys", sort_by, Type.LIST, Type.LIST, member=True)
    return map(cel.FunctionDecl, overloads, overloads.values())


_CLASSES = _message_classes()
_CHECKER = _checker()
_RUNTIME = _environment(_replacements())


def check(text: str) -> tuple[Any, str, set[int]]:
    """Give the syntax tree, its type's name, and the ids of the calls that may be given numbers."""
    compiled = _CHECKER.compile(text)
    checked = _CLASSES["CheckedExpr"].FromString(any_pb2.Any.FromString(compiled.serialize()).value)
    numeric = {
        entry.id
        for entry in checked.references
        if any(overload.startswith(_NUMERIC) for overload in entry.reference.overloads)
    }
    return checked.expr, compiled.return_type().name(), numeric


def program(tree: Any) -> cel.Expression:
    packed = any_pb2.Any()
    packed.Pack(_CLASSES["ParsedExpr"](expr=tree))
    return _RUNTIME.deserialize(packed.SerializeToString())
