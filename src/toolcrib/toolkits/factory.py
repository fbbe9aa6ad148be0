"""What every toolkit's factory shares: options that are checked at once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ParamSpec

from pydantic import Field, TypeAdapter, ValidationError

from toolcrib.errors import ToolcribError
from toolcrib.text import did_you_mean

P = ParamSpec("P")
Toolkit = list[Callable[..., Any]]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Count = Annotated[int, Field(gt=0)]

# A toolkit stops its own work on time and says why. The pipeline's timeout is a backstop, this much later.
GRACE_SECONDS = 10


def factory(make: Callable[P, Toolkit]) -> Callable[P, Toolkit]:
    """Check a factory's options against its annotations, since they may come straight from a config file."""
    signature = inspect.signature(make)

    @wraps(make)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Toolkit:
        toolkit, known = f"The {make.__name__} toolkit", signature.parameters
        for name in kwargs:
            if name not in known:
                hint = did_you_mean(name, known) or f" Its options: {', '.join(known) or 'none'}."
                raise ToolcribError(f"{toolkit} has no option {name!r}.{hint}")
        try:
            options = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ToolcribError(f"{toolkit}: {error}.") from None
        for name, value in options.arguments.items():
            try:
                options.arguments[name] = TypeAdapter(known[name].annotation).validate_python(value)
            except ValidationError as error:
                # Neither the value nor Pydantic's own report is shown: it may hold a password.
                raise ToolcribError(f"{toolkit}, option {name}: {error.errors()[0]['msg']}.") from None
        return make(*options.args, **options.kwargs)

    return checked
