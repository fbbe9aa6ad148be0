"""`${VAR}` in the config, which keeps credentials out of the file."""

import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.own_files import protect
from toolcrib.base.text import read_text

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


def read_env_file(path: Path) -> dict[str, str]:
    """The variables in a `.env` file, as they are written. Raises `ToolcribError`."""
    with needs_extra("mcp"):
        from dotenv import dotenv_values

    protect(path)
    found = dotenv_values(stream=StringIO(read_text(path)), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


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
