"""What an MCP client's file forbids outside a server's entry. Each rule is carried over, or named."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from toolcrib.sources.clients.layouts import object_at

_RESTRICTS = re.compile(
    r"permission|approval|polic[yi]|^(?=.*(tool|mcp)).*(allow|den[yi]|exclu|enabled|disabl|block|core|access)",
    re.I,
)
_READ = ("permission", "permissions", "mcp.allowed", "mcp.excluded")


@dataclass(slots=True)
class Restrictions:
    include: list[str] | None = None
    """None allows all."""
    exclude: list[str] = field(default_factory=list)
    ask: list[str] = field(default_factory=list)
    """The tools that are to need approval, whatever their server says of them."""
    others: list[str] = field(default_factory=list)
    """The places of those that the lists cannot say."""

    def switch(self, pattern: str, is_allowed: bool) -> None:
        """The last switch that matches a tool decides. Where the lists cannot say that, less is allowed."""
        self.ask = [each for each in self.ask if not _covers(pattern, each)]
        if pattern == "*":
            self.include, self.exclude = None if is_allowed else [], []
        elif is_allowed:
            self.include = None if self.include is None else [*self.include, pattern]
            self.exclude = [each for each in self.exclude if not _covers(pattern, each)]
        else:
            self.exclude.append(pattern)

    def keep_only(self, names: list[str]) -> None:
        allowed = ["*"] if self.include is None else self.include
        self.include = [name for name in names if any(_covers(pattern, name) for pattern in allowed)]

    def as_table(self, source: str) -> dict[str, Any]:
        table: dict[str, Any] = {"exclude": self.exclude} if self.exclude else {}
        if self.ask:  # For all of it: a `[tools]` table that turned out to name no tool would be refused.
            table["risk"] = "high"
        # It is matched with SOURCE__TOOL too, where "g*" would allow all of git.
        if self.include is not None:
            prefix = f"{source}__"
            table["include"] = [prefix + each if _after(prefix, each) else each for each in self.include]
        return table


def restrictions_on(server: str, document: dict[str, Any]) -> Restrictions:
    found = Restrictions()
    _read_opencodes(found, server, document)
    _read_zeds(found, server, document)
    # Gemini CLI switches servers off in lists of their names.
    allowed, excluded = map(object_at(document, "mcp").get, ("allowed", "excluded"))
    if (isinstance(allowed, list) and server not in allowed) or (
        isinstance(excluded, list) and server in excluded
    ):
        found.switch("*", False)
    found.others = list(dict.fromkeys([*found.others, *_unread(document)]))
    return found


def _read_zeds(found: Restrictions, server: str, document: dict[str, Any]) -> None:
    permissions = object_at(document, "agent", "tool_permissions")
    if permissions.get("default") == "deny":
        found.switch("*", False)
    elif permissions.get("default", "allow") != "allow":
        found.ask.append("*")
    for key, rule in object_at(permissions, "tools").items():
        if (tool := str(key).removeprefix(f"mcp:{server}:")) == str(key):
            continue
        default, denials, questions = map(object_at(rule).get, ("default", "always_deny", "always_confirm"))
        if default == "deny" or denials:
            found.switch(tool, False)
            continue
        if default in ("allow", "confirm"):
            found.switch(tool, True)
        if default not in (None, "allow") or questions:
            found.ask.append(tool)
    for section in ("agent", "assistant"):
        for name, profile in object_at(document, section, "profiles").items():
            tools = object_at(profile, "context_servers", server, "tools")
            if not (object_at(profile).get("enable_all_context_servers") and all(tools.values())):
                found.others.append(f"{section}.profiles.{name}")


def _read_opencodes(found: Restrictions, server: str, document: dict[str, Any]) -> None:
    for place, patterns, effect in _opencodes_rules(server, document):
        if effect in (True, "allow", "ask", False, "deny"):
            for pattern in patterns:
                found.switch(pattern, effect not in (False, "deny"))
        else:
            found.others.append(place)
        if effect not in (True, "allow", False, "deny"):
            found.ask += patterns
    for section in ("agent", "agents", "mode"):
        for name, agent in object_at(document, section).items():
            for place, _, effect in _opencodes_rules(server, object_at(agent)):
                if effect not in (True, "allow"):
                    found.others.append(f"{section}.{name}.{place}")


def _opencodes_rules(server: str, holder: dict[str, Any]) -> Iterator[tuple[str, list[str], Any]]:
    """The place, tools and effect of each rule about this server. opencode calls a tool SERVER_TOOL."""
    rules = [
        (f"{section}.{key}", str(key), rule)
        for section in ("tools", "permission")
        for key, rule in object_at(holder, section).items()
    ]
    if isinstance(holder.get("permission"), str):
        rules.append(("permission", "*", holder["permission"]))
    for rule in map(object_at, listed if isinstance(listed := holder.get("permissions"), list) else ()):
        action = str(rule.get("action"))
        rules.append((f"permissions.{action}", action, {str(rule.get("resource", "*")): rule.get("effect")}))
    prefix = re.sub(r"[^\w-]", "_", server, flags=re.ASCII) + "_"
    for place, key, rule in rules:
        if patterns := ["*"] if key == server else _after(prefix, key):
            # An object has an effect for each resource. A rule about only some of them has none here.
            for resource, effect in (object_at(rule) or {"*": rule}).items():
                if resource == "*" or effect != "allow":
                    yield place, patterns, effect if resource == "*" else None


def _unread(document: dict[str, Any]) -> Iterator[str]:
    """Any client's settings that are named like a restriction."""
    settings = {str(key): (str(key), value) for key, value in document.items()}
    for section in ("tools", "permissions", "mcp", "agent", "assistant"):
        for key, value in object_at(document, section).items():
            if not isinstance(value, dict) and not (section == "tools" and isinstance(value, bool)):
                settings[f"{section}.{key}"] = f"{section}.{key}", value
    for section in ("projects", "profiles"):
        for name, holder in object_at(document, section).items():
            settings |= {
                f"{section}.{name}.{key}": (str(key), value) for key, value in object_at(holder).items()
            }
    for place, (name, value) in settings.items():
        if place not in _READ and value not in (None, "", [], {}) and _RESTRICTS.search(name):
            yield place


def _after(prefix: str, pattern: str) -> list[str]:
    """Patterns for the rest of those names that match this one and start with the prefix."""
    rests = [
        pattern[at:]
        for at, sign in enumerate(pattern)
        if pattern[at - 1 : at] != "*" and fnmatchcase(prefix, pattern[: at + (sign == "*")])
    ]
    return ["*"] if "*" in rests else rests


def _covers(pattern: str, other: str) -> bool:
    return pattern == other or (fnmatchcase(other, pattern) and not ("?" in pattern and "*" in other))
