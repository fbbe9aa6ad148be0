"""The `calculator` toolkit."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated

from pydantic import Field, WithJsonSchema

from toolcrib.base.errors import ToolError
from toolcrib.toolkits.factory import Toolkit, factory
from toolcrib.toolkits.results import exact_number
from toolcrib.tools.definitions.marking import tool

# A JSON number with a fraction keeps about 15 digits, so longer ones travel as text, in both directions.
_Digits = Annotated[str, Field(pattern=r"^-?[0-9]+(\.[0-9]+)?$", max_length=1000)]
Number = Annotated[int | float, WithJsonSchema({"type": "number"})] | _Digits

_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_QUOTIENT_DIGITS = 28


@factory
def calculator() -> Toolkit:
    """`add`, `subtract`, `multiply` and `divide`, in decimal arithmetic: 0.1 + 0.2 is 0.3."""
    return [add, subtract, multiply, divide]


@tool(read_only=True, idempotent=True, examples=[{"a": 3, "b": 5}])
def add(a: Number, b: Number) -> int | float | str:
    """Add two numbers and return their exact sum, a + b (加法). Takes numbers only, not expressions.

    Args:
        a: The first number to add. Quote it if it has over 15 digits.
        b: The second number to add.
    """
    return _work_out(_EXACT.add, a, b)


@tool(read_only=True, idempotent=True, examples=[{"a": 10, "b": 4.5}])
def subtract(a: Number, b: Number) -> int | float | str:
    """Subtract b from a and return the exact difference, a - b (减法). Takes numbers only, not expressions.

    Args:
        a: The number to subtract from. Quote it if it has over 15 digits.
        b: The amount to take away.
    """
    return _work_out(_EXACT.subtract, a, b)


@tool(read_only=True, idempotent=True, examples=[{"a": 8, "b": 2}])
def multiply(a: Number, b: Number) -> int | float | str:
    """Multiply two factors and return their exact product, a * b (乘法). Takes numbers only, not expressions.

    Args:
        a: The first factor. Quote it if it has over 15 digits.
        b: The second factor.
    """
    return _work_out(_EXACT.multiply, a, b)


@tool(read_only=True, idempotent=True, examples=[{"a": 1, "b": 8}])
def divide(a: Number, b: Number) -> int | float | str:
    """Divide a by b and return the quotient, a / b (除法). Only one that never ends is rounded, to 28 digits.

    Args:
        a: The dividend. Quote it if it has over 15 digits.
        b: The divisor, which cannot be zero.
    """
    return _work_out(_quotient, a, b)


def _quotient(a: Decimal, b: Decimal) -> Decimal:
    if not b:
        raise ToolError("Cannot divide by zero: b must be a number other than 0.")
    # Enough for any quotient that ends: each digit of the divisor adds fewer than four.
    roomy = decimal.Context(prec=len(a.as_tuple().digits) + 4 * len(b.as_tuple().digits), flags=[])
    quotient = roomy.divide(a, b)
    return decimal.Context(prec=_QUOTIENT_DIGITS).divide(a, b) if roomy.flags[decimal.Inexact] else quotient


def _work_out(operation: Callable[[Decimal, Decimal], Decimal], a: Number, b: Number) -> int | float | str:
    return exact_number(operation(Decimal(str(a)), Decimal(str(b))))
