"""The config's `[tools]` tables. Each is for one tool, or for all that match a pattern."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import DefinitionError
from toolcrib.base.misspelling import is_pattern, literal_start
from toolcrib.tools.definitions.options import OPTIONS, Options, overlaid, read_options

Tables = Mapping[str, Mapping[str, Any]]


def overrides_for(name: str, tables: Tables, own: Options | None = None) -> dict[str, Any]:
    """A narrower pattern beats a wider one, and the tool's name beats both. Lists that guard it join.

    No pattern loosens a guard that is in the tool's `own` options, since it may not have been written for it.
    """
    exact = tables.get(name, {})
    names = (name, str(exact.get("name", name)))
    matching = {
        key: each
        for key, each in tables.items()
        if is_pattern(key) and any(fnmatchcase(n, key) for n in names)
    }
    widest_first = sorted(matching, key=lambda key: sum(_is_narrower(key, other) for other in matching))
    options = overlaid(*map(matching.get, widest_first))
    if "name" in options:
        raise DefinitionError(f"Tool {name!r}: a pattern under [tools] cannot give a name.")
    for option in [each for each in options if each in OPTIONS and not OPTIONS[each].joins]:
        setters = [key for key in matching if option in matching[key]]
        rivals = [key for key in setters if not any(_is_narrower(each, key) for each in setters)]
        values = [matching[key][option] for key in rivals]
        if option == "risk":
            risks = [read_options(name, {"risk": each}).risk for each in values] + ([own.risk] if own else [])
            options["risk"] = max(risks, key=lambda risk: risk.rank)
        elif option not in exact and any(each != values[0] for each in values):
            raise DefinitionError(
                f"Tool {name!r}: {' and '.join(map(repr, rivals))} give it different values of {option}. "
                f"Set that under [tools.{name}]."
            )
        elif own and _is_guarded(own, option):
            del options[option]
    return overlaid(options, exact)


def _is_narrower(pattern: str, other: str) -> bool:
    def is_within(inner: str, outer: str) -> bool:
        return fnmatchcase(inner.replace("*", "*" * 20), outer)  # So that no ? stands for a *.

    return is_within(pattern, other) and not is_within(other, pattern)


def _is_guarded(own: Options, option: str) -> bool:
    if option in ("read_only", "idempotent"):  # Each lets its calls past some guard.
        return not getattr(own, option) and (option in own.stated or own.risk is not RiskLevel.LOW)
    return OPTIONS[option].is_guard and bool(getattr(own, option))


def may_name(key: str, source: str) -> bool:
    """Whether a table may be for a tool of this source, whose names start with its own."""
    prefix = f"{source}__"
    return key.startswith(prefix) or (is_pattern(key) and prefix.startswith(literal_start(key)))
