"""The names that no toolkit reaches unless its owner says so."""

import re
from collections.abc import Sequence
from fnmatch import translate

from toolcrib.base.errors import ToolcribError
from toolcrib.base.own_files import CREDENTIAL_FILES
from toolcrib.toolkits.folder.names import look, look_of_pattern

_COPY = re.compile(r"(~|\.(bak|backup|old|orig|save|copy))$")


class Exclusions:
    """The owner's patterns add to the built-in ones. One that starts with ! lets a name through."""

    def __init__(self, patterns: Sequence[str]) -> None:
        if slashed := [pattern for pattern in patterns if "/" in pattern]:
            raise ToolcribError(f"exclude matches single names, such as '*.key', so not {slashed[0]!r}.")
        # A write under .git runs code at the next git command.
        self._built_in = _any_of([".git", *CREDENTIAL_FILES])
        self._own = [
            (_any_of([each[1:]]), False)
            if each.startswith("!")
            else (_any_of([each, look_of_pattern(each)]), True)
            for each in patterns
        ]

    def __contains__(self, name: str) -> bool:
        """The last pattern that matches decides. An exclusion covers look-alikes, and an exception none."""
        name, plain = name.casefold(), look(name).casefold()
        for pattern, excludes in reversed(self._own):
            if pattern.match(name) or (excludes and pattern.match(plain)):
                return excludes
        return any(self._built_in.match(_COPY.sub("", each)) for each in {name, plain})


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.casefold()) for pattern in patterns))
