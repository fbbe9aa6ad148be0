"""What every toolkit's factory shares: options that are checked at once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

from toolcrib.base.checks import check_keys
from toolcrib.base.errors import ToolcribError
from toolcrib.base.validation import Must, validate

P = ParamSpec("P")
Toolkit = list[Callable[..., Any]]
Seconds = Annotated[float, Must("a number above 0, up to 86400", gt=0, le=86_400, quote=True)]
Location = Annotated[str | Path, Must("text or a Path")]
Names = Annotated[tuple[str, ...], Must("a list of names", quote=True)]

# A toolkit stops its own work on time and says why. The pipeline's timeout is a backstop, this much later.
GRACE_SECONDS = 10


def factory(make: Callable[P, Toolkit]) -> Callable[P, Toolkit]:
    """Check a factory's options against its annotations, since they may come straight from a config file."""
    signature = inspect.signature(make)

    @wraps(make)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Toolkit:
        toolkit, known = f"The {make.__name__} toolkit", signature.parameters
        check_keys(toolkit, kwargs, known, "option")
        try:
            options = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ToolcribError(f"{toolkit}: {error}.") from None
        for name, value in options.arguments.items():
            # Not strict: `${VAR}` in a config gives a number as text, and TOML has no tuples.
            where = f"{toolkit}: {name}"
            options.arguments[name] = validate(where, known[name].annotation, value, strict=False)
        return make(*options.args, **options.kwargs)

    return checked
