"""`search_tools` and `call_tool`: two fixed tools that stand in for any number of others."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolcrib.base.calls import RiskLevel
from toolcrib.base.limits import Limits
from toolcrib.base.scope import current_scope
from toolcrib.selection.ranking import Ranking
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.definition import Definition, Handler
from toolcrib.tools.definitions.options import HINTED, Options
from toolcrib.tools.definitions.tool import ToolVersion, shown_data

if TYPE_CHECKING:
    from toolcrib.tools.arguments.checking import Checker

SEARCH = Definition(
    "search_tools",
    "Find more tools. Many are available that are not listed here, so search before you say that something "
    "cannot be done. Returns the best matches with their parameters; run one with call_tool. "
    "Search again for each step of a task, or in other words if nothing fits.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What you want to do, such as 'refund an order'."},
            "limit": {
                "type": "integer",
                "minimum": 1,
                "maximum": 15,
                "description": "How many tools to return; 8 if left out.",
            },
        },
        "required": ["query"],
        "additionalProperties": False,
    },
    fingerprint="",
)
CALL = Definition(
    "call_tool",
    "Run a tool that search_tools found, and get its result.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name, as search_tools gave it."},
            "arguments": {
                "type": "object",
                "additionalProperties": True,
                "description": "The tool's arguments, following its parameters.",
            },
        },
        "required": ["name"],
        "additionalProperties": False,
    },
    fingerprint="",
)


class OnDemand:
    """The residents among `tools`, and the two tools that lead to the rest."""

    def __init__(
        self,
        tools: Mapping[str, ToolVersion],
        residents: Iterable[ToolVersion],
        ranking: Ranking,
        limits: Limits,
    ) -> None:
        self.tools = tools
        self._ranking = ranking
        self._limits = limits
        # A tool that has one of the two names is still there, through call_tool.
        self.residents = {tool.name: tool for tool in residents if tool.name not in (SEARCH.name, CALL.name)}
        # `_search` keeps to the limit itself: a schema that is cut short is of no use.
        options = Options(version="1", read_only=True, idempotent=True, max_result_chars=2**62, stated=HINTED)
        self.search_tool = ToolVersion(SEARCH, Handler(self._search, is_async=False), options)
        self.call_tool = ToolVersion(
            CALL, None, Options(version="1", risk=RiskLevel.HIGH, stated=HINTED - {"idempotent"})
        )
        """Has no handler: each call goes on to the tool that it names. It is shown with the worst risk."""

    def unwrap(self, arguments: object) -> tuple[str, dict[str, Any]]:
        """The call inside the arguments of `call_tool`. Raises `InvalidArguments`."""
        checked = self._checker.check(arguments)[0]
        return checked["name"], checked.get("arguments", {})

    @cached_property
    def _checker(self) -> Checker:
        from toolcrib.tools.arguments.checking import Checker

        # The inner tool may have secrets, which a refusal must not quote.
        return Checker(CALL, self._limits, find_secrets(CALL.parameters, ("arguments",)))

    @cached_property
    def _groups(self) -> frozenset[str | None]:
        return frozenset(group for tool in self.tools.values() for group in tool.groups or [None])

    def _search(self, query: str, limit: int = 8) -> list[dict[str, Any]]:
        def allowed(served: ToolVersion) -> bool:
            own = self.tools.get(served.name)
            return own is not None and own.outage(for_all=True) is None and own.name not in self.residents

        # Callers with the same roles may share this object, so only the running call says whose search it is.
        learning, scope = self._ranking.learning, current_scope()
        caller = scope.within.principal if scope and scope.within else None
        learnt = learning.learnt(caller.tenant) if learning and caller else None
        ranked = self._ranking.selector().search(
            query, limit=limit, allowed=allowed, scope=self._groups, learnt=learnt
        )
        found: list[dict[str, Any]] = []
        room = self._limits.result_chars
        for tool in (self.tools[served.name] for served in ranked):
            entry = shown_data(tool)
            size = len(json.dumps(entry, ensure_ascii=False, default=str))
            if size <= room or not found:
                found.append(entry)
                room -= size
        if learning and caller:
            learning.searched(caller, query, {entry["name"] for entry in found})
        return found
