"""Many tools at once: from a list, or from what `@tool` marks in a module or object."""

from collections.abc import Iterable, Mapping
from inspect import getmembers_static
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.base.limits import Limits
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.marking import marked_options
from toolcrib.tools.definitions.options import listed, overlaid
from toolcrib.tools.definitions.overrides import overrides_for
from toolcrib.tools.definitions.tool import ToolVersion


def build_all(
    source: object,
    options: Mapping[str, Any],
    limits: Limits,
    *,
    prefix: str | None = None,
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[ToolVersion]:
    """`overrides` holds more options by name or pattern. A `group` in `options` adds to each tool's own."""
    is_list = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    common = {key: value for key, value in options.items() if key != "group"}
    group = options.get("group") or ()
    tools = []
    for each in source if is_list else _marked_in(source):  # type: ignore[attr-defined]
        tool = build_tool(each, None, common, limits)  # Its own name and groups are known only now.
        name = f"{prefix}__{tool.name}" if prefix else tool.name
        more = {"name": name, **overrides_for(name, overrides or {}, tool.spec.options)}
        if group or more != {"name": tool.name}:
            groups = [*listed(group), *listed(more.get("group", tool.groups))]
            tool = build_tool(each, None, overlaid(common, more, {"group": groups}), limits)
        tools.append(tool)
    return tools


def _marked_in(holder: object) -> list[Any]:
    # Looked up statically, so that no property runs.
    marked = {
        name: member
        for name, member in getmembers_static(holder)
        if marked_options(getattr(member, "__func__", member)) is not None
    }
    if not marked:
        raise DefinitionError(f"Nothing in {holder!r:.200} is marked with @toolcrib.tool.")
    order = [
        *getattr(holder, "__dict__", ()),
        *(name for kind in type(holder).__mro__ for name in vars(kind)),
    ]
    names = {id(marked[name]): name for name in order if name in marked}  # An alias is not a second tool.
    return [getattr(holder, name) for name in names.values()]
