"""The way from validated arguments to a call of the user's function."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from toolcrib.tools.definitions.definition import Handler
from toolcrib.tools.definitions.parameters import Property
from toolcrib.tools.definitions.shapes import Convert
from toolcrib.tools.definitions.signatures import Signature

Build = Callable[[dict[str, Any]], dict[str, Any]]


def make_handler(signature: Signature, properties: list[Property], build: Build | None) -> Handler:
    function = _by_keyword(signature) if signature.positional else signature.function
    keys = {found.name: found.key for found in properties if found.key != found.name}
    defaults = {found.name: found.default for found in properties if not found.required}
    return Handler(
        function,
        signature.is_async,
        signature.context,
        build,
        keys,
        defaults,
        takes_deps=signature.takes_deps,
        declared=signature.function,
    )


def make_build(
    properties: list[Property],
    others: Mapping[str, Convert | None],
    rest: Convert | None,
    reserved: frozenset[str],
) -> Build | None:
    """`others` converts the declared names that go to `**kwargs`, and `rest` the undeclared ones."""
    converters = {**others, **{found.key: found.shape.convert for found in properties}}
    renamed = {found.key: found.name for found in properties if found.key != found.name}
    defaults = [(found.name, found.make_default) for found in properties if found.make_default]
    if not (rest or renamed or defaults or any(converters.values())):
        return None
    # An open schema would let these through to `**kwargs`, over a value that is not the model's to set.
    forbidden = reserved.union(renamed.values()).difference(converters)

    def build(arguments: dict[str, Any]) -> dict[str, Any]:
        values = {}
        faults: list[Any] = []
        for key, value in arguments.items():
            if key in forbidden:
                faults.append({"type": "extra_forbidden", "loc": (key,), "input": value})
            elif (convert := converters.get(key, rest)) is None:
                values[renamed.get(key, key)] = value
            else:
                try:
                    values[renamed.get(key, key)] = _validated_now(convert(value))
                except ValueError as error:
                    faults += _faults_under(key, error)
        if faults:
            from pydantic_core import ValidationError

            raise ValidationError.from_exception_data("arguments", faults)
        for name, make_default in defaults:
            if name not in values:
                values[name] = make_default()
        return values

    return build


def _validated_now(value: Any) -> Any:
    """Pydantic validates an `Iterable` only as the handler reads it, which is too late for any guard."""
    return iter(list(value)) if type(value).__name__ == "ValidatorIterator" else value


def _faults_under(key: str, error: ValueError) -> list[Any]:
    from pydantic_core import PydanticCustomError, ValidationError

    if not isinstance(error, ValidationError):
        raise error
    return [
        {
            "type": PydanticCustomError(fault["type"], fault["msg"]),
            "loc": (key, *fault["loc"]),
            "input": fault["input"],
        }
        for fault in error.errors(include_url=False)
    ]


def _by_keyword(signature: Signature) -> Callable[..., Any]:
    """The function, taking its positional-only parameters and its `*args` by name."""
    function, positional = signature.function, signature.positional

    @wraps(function)
    def call(**values: Any) -> Any:
        leading = []
        for parameter in positional:
            if parameter.kind is parameter.VAR_POSITIONAL:
                leading += values.pop(parameter.name, ())
            else:
                leading.append(values.pop(parameter.name, parameter.default))
        return function(*leading, **values)

    @wraps(function)
    async def call_async(**values: Any) -> Any:
        return await call(**values)

    return call_async if signature.is_async else call
