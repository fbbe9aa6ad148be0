"""`${VAR}` in the config, which keeps credentials out of the file."""

import os
import re
from collections.abc import Mapping
from typing import Any

from toolcrib.errors import ToolcribError

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


def expand(value: Any, used: dict[str, str] | None = None) -> Any:
    """A copy with `${VAR}` and `${VAR:-default}` filled in, through lists and tables. `$${` spells `${`.

    `used` collects the variables that were read. Raises `ToolcribError` for one that is not set.
    """

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        found = os.environ.get(name)
        if not found and default is not None:
            return default
        if found is None:
            raise ToolcribError(
                f"The environment variable {name} is not set. "
                f"Set it, or give a default in the config: ${{{name}:-default}}."
            )
        if used is not None:
            used[name] = found
        return found

    if isinstance(value, str):
        return _REFERENCE.sub(fill, value)
    if isinstance(value, Mapping):
        return {key: expand(item, used) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expand(item, used) for item in value]
    return value
