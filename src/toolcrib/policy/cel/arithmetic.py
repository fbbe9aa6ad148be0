"""Exact arithmetic. A float stands for its shortest decimal spelling, and a result is a fraction."""

import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial
from math import floor, trunc
from typing import Any

from toolcrib.policy.cel.values import BAD_TYPE, DOUBLES, NUMBERS, UndecidedError, Unsigned, plain

TOO_LARGE = "a number is too large, or has too many digits"
NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?\s*")

_MOST_DIGITS = 1000
"""More than any double has, and few enough that no sum is slow."""
_MOST_BITS = 4 * _MOST_DIGITS
_SHOWN = Context(prec=60)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)", re.ASCII)
_TIMES = (datetime, timedelta)


def exact(number: Any) -> int | Fraction:
    if (kind := type(number)) is float:
        return Fraction(*Decimal(repr(number)).as_integer_ratio())
    if kind is Decimal:
        if max(number.adjusted(), -number.as_tuple().exponent) > _MOST_DIGITS:
            raise UndecidedError(TOO_LARGE)
        return Fraction(*number.as_integer_ratio())
    if kind not in NUMBERS:
        raise UndecidedError(BAD_TYPE)
    return number  # type: ignore[no-any-return]


def to_decimal(number: Any) -> Decimal:
    """A fraction such as a third is rounded."""
    if type(number) is Fraction:
        return _SHOWN.divide(number.numerator, number.denominator)
    return Decimal(repr(float(number))) if isinstance(number, float) else Decimal(number)


def bounded(number: Any, *, is_unsigned: bool = False) -> Any:
    """A whole number overflows as CEL's do."""
    if type(number) is Fraction:
        if max(number.numerator.bit_length(), number.denominator.bit_length()) <= _MOST_BITS:
            return number
    elif 0 <= number < 2**64 if is_unsigned else -(2**63) <= number < 2**63:
        return Unsigned(number) if is_unsigned else number
    raise UndecidedError(TOO_LARGE)


def as_time(value: Any) -> Any:
    """JSON has no timestamps, so where only a time makes sense, text with a zone is read as one."""
    if type(value) is str and _TIMESTAMP.fullmatch(value):
        return datetime.fromisoformat(value)
    if not isinstance(value, _TIMES):
        raise UndecidedError(BAD_TYPE)
    return value


def _calculate(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    is_unsigned = type(left) is Unsigned and type(right) is Unsigned
    return bounded(operation(exact(left), exact(right)), is_unsigned=is_unsigned)


def add(left: Any, right: Any) -> Any:
    if type(left) in NUMBERS:
        return _calculate(operator.add, left, right)
    if isinstance(left, _TIMES) or isinstance(right, _TIMES):
        return as_time(left) + as_time(right)
    if not isinstance(left, str | bytes | list):
        raise UndecidedError(BAD_TYPE)
    return left + right


def subtract(left: Any, right: Any) -> Any:
    return _calculate(operator.sub, left, right) if type(left) in NUMBERS else as_time(left) - as_time(right)


def _quotient(left: Any, right: Any) -> Any:
    """Two whole numbers get here only where CEL's reading is the one meant."""
    quotient = Fraction(left) / right
    return quotient if Fraction in (type(left), type(right)) else trunc(quotient)


multiply = partial(_calculate, operator.mul)
divide = partial(_calculate, _quotient)
remainder = partial(_calculate, lambda left, right: left - right * trunc(Fraction(left) / right))


def negate(value: Any) -> Any:
    return -value if type(value) is timedelta else bounded(-exact(value))


def total(numbers: list[Any]) -> Any:
    result: Any = 0
    for each in numbers:
        result = bounded(result + exact(plain(each)))
    return result


def to_double(value: Any) -> Any:
    if type(value) is str and NUMBER.fullmatch(value):
        value = Decimal(value)
    return value if type(value) in DOUBLES else Fraction(exact(value))


def rounded(method: Callable[[Any], int], number: Any) -> Fraction:
    return Fraction(method(exact(number)))


def half_away(number: Any) -> int:
    return int(floor(abs(number) + Fraction(1, 2)) * (-1 if number < 0 else 1))
