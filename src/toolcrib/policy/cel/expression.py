"""A condition, an amount or a variable written in CEL: checked once at start, then run for each call."""

from typing import Any, Literal

from google.protobuf.message import DecodeError

from toolcrib.base.errors import ToolcribError
from toolcrib.policy.cel import library
from toolcrib.policy.cel.analysis import Analysis
from toolcrib.policy.cel.arithmetic import to_decimal
from toolcrib.policy.cel.frame import Frame, Program
from toolcrib.policy.cel.program import Builder
from toolcrib.policy.cel.source import Source
from toolcrib.policy.cel.values import NUMBERS, UndecidedError

Gives = Literal["bool", "number", "value"]

_TYPES = {"bool": {"BOOL", "DYN"}, "number": {"INT", "UINT", "DOUBLE", "DYN"}}
_WANTED = {"bool": "true or false, as in args.amount <= 500", "number": "a number, as in args.amount"}
_ARITHMETIC = ("_+_", "_-_", "_*_", "_/_", "_%_", "sum")
_MOST_CHARS = 20_000


def compile_cel(text: str, gives: Gives) -> tuple[Program, Analysis]:
    """A mistake in the text raises `ToolcribError`, with the remedy. The program raises `UndecidedError`."""
    if len(text) > _MOST_CHARS:
        raise ToolcribError(f"it is over {_MOST_CHARS:,} characters. Split it into several conditions")
    try:
        tree, kind, positions = library.check(text)
    except DecodeError:
        raise ToolcribError("it is nested too deeply. Split it into several conditions") from None
    except (RuntimeError, TypeError) as error:
        cause = str(error).removeprefix("INVALID_ARGUMENT: ").removesuffix(" [INVALID_ARGUMENT]")
        raise ToolcribError(
            f"it is not valid CEL.\n{cause}\n"
            "Put text in straight quotes, join tests with && and ||, name variables in ASCII, and write any "
            "other argument's name as args['订单号']. If an int meets a double, put dyn() around one of them"
        ) from None
    if kind not in _TYPES.get(gives, {kind}) or (gives == "bool" and tree.call.function in _ARITHMETIC):
        raise ToolcribError(f"it must give {_WANTED[gives]}")
    source = Source(text, positions)
    analysis, builder = Analysis(tree, source), Builder(source)
    program = builder.value(tree, {}) if gives == "value" else builder.condition(tree)

    def evaluate(frame: Frame) -> Any:
        value = program(frame)
        if gives == "value" or (gives == "bool" and type(value) is bool):
            return value
        if gives == "number" and type(value) in NUMBERS:
            return to_decimal(value)
        raise UndecidedError(f"it did not give {'true or false' if gives == 'bool' else 'a number'}")

    return evaluate, analysis
