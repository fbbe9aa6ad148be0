"""Checking settings against their annotations. Pydantic is imported only when there is a value to check."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from toolcrib.base.errors import ToolcribError

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter


class Must:
    """What a setting must be: `Annotated[int, Must("a whole number above 0", gt=0)]`.

    Args:
        be: Ends the sentence "NAME must be ...". Where annotations nest, the outermost speaks.
        test: A further condition, on a value that has the right type.
        quote: Repeat a wrong value in the error. Only for a setting that cannot hold a credential.
        bounds: Keywords of `pydantic.Field`.
    """

    def __init__(
        self, be: str, test: Callable[[Any], object] | None = None, *, quote: bool = False, **bounds: Any
    ) -> None:
        self._context, self._test, self._bounds = {"be": be, "quote": quote}, test, bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic import AfterValidator, Field
        from pydantic_core.core_schema import chain_schema, custom_error_schema, is_instance_schema

        own = Annotated[source, Field(**self._bounds), AfterValidator(self._pass)]
        steps = [handler(source), handler.generate_schema(own)]  # The first holds any `Must` before this one.
        if source is float:  # Even a strict float takes a Decimal, which cannot be added to a time.
            steps.insert(0, is_instance_schema((int, float)))
        return custom_error_schema(
            chain_schema(steps), "must_be", custom_error_message="{be}", custom_error_context=self._context
        )

    def _pass(self, value: object) -> object:
        if self._test and not self._test(value):
            raise ValueError
        return value


Flag = Annotated[bool, Must("true or false", quote=True)]
Count = Annotated[int, Must("a whole number above 0", gt=0, quote=True)]
Text = Annotated[str, Must("non-empty text", bool)]
OptionalText = Annotated[str | Literal[False] | None, Must("text")]  # TOML has no null, so false will do.


def check_fields(kind: type[Any], settings: object, **known_good: object) -> None:
    """For the `__post_init__` of the dataclass `kind`. Defaults and `known_good` values are skipped."""
    for field in fields(kind):
        value = getattr(settings, field.name)
        if value is not field.default and value is not known_good.get(field.name, field.default):
            validate(field.name, field.type, value)


def validate(name: str, annotation: Any, value: object, *, strict: bool = True) -> Any:
    """The value as Pydantic reads it, or a `ToolcribError` that says what `name` must be."""
    from pydantic import ValidationError

    try:
        return _adapter(annotation, strict).validate_python([value])[0]
    except ValidationError as error:
        problem = error.errors()[0]
    # Raised out here, so that Pydantic's report, which quotes the value, is not attached to it.
    if problem["type"] != "must_be":
        raise ToolcribError(f"{name}: {problem['msg']}.")
    wrong = f", not {problem['input']!r}" if problem["ctx"]["quote"] else ""
    raise ToolcribError(f"{name} must be {problem['msg']}{wrong}.")


@cache
def _adapter(annotation: Any, strict: bool) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    # In a list, since a dataclass by itself takes no config.
    return TypeAdapter(list[annotation], config={"strict": strict})
