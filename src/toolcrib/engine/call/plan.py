"""What the calls of one tool go through."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from toolcrib.base.calls import RiskLevel
from toolcrib.base.limits import Limits
from toolcrib.base.threads import Workers
from toolcrib.engine.call.breaker import Breaker
from toolcrib.engine.call.resolving import has_inner_defaults
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.call.view import Middleware
from toolcrib.policy.coverage import Coverage
from toolcrib.store.history.transcripts import MESSAGES
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.definition import PLAIN_JSON
from toolcrib.tools.definitions.tool import ToolVersion


class Plan:
    def __init__(
        self,
        tool: ToolVersion,
        coverage: Coverage,
        layers: Sequence[Middleware],
        limits: Limits,
        revision: int = 0,
        *,
        shares_rates: bool = False,
    ) -> None:
        from toolcrib.tools.arguments.checking import Checker  # Only listing tools need not load it.

        self.tool, self.spec, self.revision = tool, tool.spec, revision
        self.coverage, self.layers, self.limits = coverage, layers, limits
        definition, self.handler, self.options = self.spec
        self.secrets = find_secrets(definition.parameters, self.options.redact)
        self.checker = Checker(definition, limits, self.secrets)
        self.masker = None
        if self.options.mask:
            from toolcrib.engine.call.masking import Masker

            self.masker = Masker(self.options.mask)
        self.roles, self.labels = frozenset(self.options.roles), frozenset(self.options.labels)
        self.is_risky = tool.risk is not RiskLevel.LOW
        self.is_plain = not (coverage.is_judged or self.is_risky or self.options.background)
        """Without a key, its calls need nothing of the policy or the store."""
        self.asks_store = bool(
            (shares_rates and self.options.rate_limit) or (self.handler and self.handler.refusal)
        )
        self.bears_on_trust = coverage.gives_trust or bool(self.secrets and self._keeps_messages)
        """Its results add to what conversations trust, or its secrets must be taken out of their texts."""
        self.is_direct = self.is_plain and not (layers or self.asks_store or self.bears_on_trust)
        """Nor do they wait for anything else on their way to the handler."""
        self.may_pause = coverage.may_pause
        self.page_chars = self.options.max_result_chars or limits.result_chars
        self.risk: str = tool.risk.value
        self.labelled: Collection[tuple[str, str]] = ()
        """Tools with the labels that its entries ask about, until the store is known to have their calls'."""
        self.breaker = Breaker(tool, limits)
        # Its own, so that a slow handler or condition holds up no other tool.
        self.threads = Workers(f"tool-{tool.name}", limits.threads_per_tool)
        self.leaves_gaps = not coverage.is_kept and tool.name != RESULT_TOOL
        """In the transcripts of their conversations."""
        self.policy_version = coverage.compiled.version
        self.runs_elsewhere = False

    @cached_property
    def judges(self) -> Workers:
        return Workers(f"policy-{self.tool.name}", self.limits.threads_per_tool)

    @cached_property
    def for_lookups(self) -> "Plan":
        """With no role, rate, middleware or policy, and leaving nothing in the conversation."""
        plan = self._copy()
        plan.options = replace(self.options, rate_limit=None, background=False, idempotent=True)
        plan.coverage, plan.layers = Coverage(self.coverage.compiled), ()
        plan.roles = plan.labels = frozenset()
        plan.may_pause = plan.leaves_gaps = plan.is_direct = plan.bears_on_trust = False
        plan.is_plain, plan.asks_store = not self.is_risky, bool(self.handler and self.handler.refusal)
        return plan

    @cached_property
    def within_lookups(self) -> "Plan":
        """For a call that a lookup's handler makes. It is judged, but is none of the conversation's."""
        plan = self._copy()
        plan.coverage = replace(
            self.coverage, labels=frozenset(), sames=frozenset(), is_kept=False, gives_trust=False
        )
        plan.labels, plan.leaves_gaps = frozenset(), not self.options.read_only
        return plan

    @cached_property
    def for_permits(self) -> "Plan":
        """For a call that its caller runs. Nothing of ours may start it, or start it again."""
        plan = self._copy()
        plan.options = replace(self.options, background=False, idempotent=False)
        plan.handler, plan.spec = PLAIN_JSON, self.spec._replace(handler=PLAIN_JSON)
        plan.runs_elsewhere = plan.asks_store = True
        plan.is_plain = plan.is_direct = False
        return plan

    def redacting(self, names: Collection[str]) -> "Plan":
        """For one call, in which these arguments are secret too."""
        plan = self._copy()
        plan.secrets = find_secrets(self.spec.definition.parameters, (*self.options.redact, *names))
        plan.bears_on_trust |= self._keeps_messages
        return plan

    @property
    def _keeps_messages(self) -> bool:
        return self.coverage.compiled.reads_trust or MESSAGES in self.coverage.compiled.recalled

    def _copy(self) -> "Plan":
        """Without the variants that were made of this one."""
        plan = copy(self)
        for name in ("for_lookups", "within_lookups", "for_permits"):
            vars(plan).pop(name, None)
        return plan

    @property
    def looks_up_with_deps(self) -> bool:
        conditions = filter(None, (each.condition for each in self.coverage.entries))
        tools = (self.coverage.compiled.find_tool(name) for each in conditions for name, _ in each.lookups)
        return any(tool and tool.takes_deps for tool in tools)

    @cached_property
    def defaulted(self) -> frozenset[str] | None:
        """The arguments for which the schema has a default. None if it has others, further in."""
        schema = self.spec.definition.parameters
        nodes = schema.get("properties", {}).items()
        names = frozenset(name for name, node in nodes if isinstance(node, dict) and "default" in node)
        return None if has_inner_defaults(schema) else names
