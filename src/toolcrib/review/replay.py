"""What a policy would have done to past calls. They are judged like live ones, on a store in memory."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from toolcrib.base.calls import Principal, RiskLevel, Status
from toolcrib.base.decimals import Path
from toolcrib.base.drivers import Driver
from toolcrib.base.limits import Limits
from toolcrib.engine import prepare
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.request import Request
from toolcrib.engine.decide import candidate_of
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel_values import UndecidedError, Unreadable
from toolcrib.policy.checking import needed_arguments
from toolcrib.policy.coverage import CompiledPolicy, Coverage
from toolcrib.policy.earlier import Read
from toolcrib.policy.judgement import Judgement, cause_of, judge, look_back
from toolcrib.policy.totals import checked
from toolcrib.review.past_calls import PastCall
from toolcrib.store import open_database
from toolcrib.store.history import conversations, labels
from toolcrib.store.history.conversations import Kind
from toolcrib.store.log.records import parsed
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.definition import Handler
from toolcrib.tools.definitions.tool import ToolVersion

THRESHOLD = "threshold"
"""Stands for an entry where a call is held for its risk alone."""
_STARTED = (Status.OK, Status.ERROR, Status.UNKNOWN, Status.TIMEOUT, Status.RUNNING)
_FRACTION = re.compile(r"-?\d+\.\d+")


class Finding(NamedTuple):
    entry: str
    effect: str
    """A verdict's, or "unjudged" where the record lacks what the entry needs."""
    enforced: bool
    why: str


class _NotRecordedError(UndecidedError):
    pass


def _lacking(what: str) -> Unreadable:
    return Unreadable(_NotRecordedError, f"the record lacks {what}")


class Replay:
    def __init__(
        self, policy: CompiledPolicy, tools: Mapping[str, ToolVersion], limits: Limits, driver: Driver
    ) -> None:
        self._policy, self._tools, self._limits, self._driver = policy, tools, limits, driver
        self._plans: dict[str, Plan] = {}
        self._database = open_database(None)
        self._cut: set[str] = set()

    def close(self) -> None:
        self._database.close()

    def judge(self, past: PastCall) -> list[Finding] | None:
        """None for a call that would never have reached the policy. Give them in order."""
        if past.is_refused_early or past.tool not in self._tools or (call := self._candidate(past)) is None:
            return None
        findings: list[Finding] = []
        if masked := _masked_names(call.arguments):
            call, findings = _without(call, masked)
        judgement = judge(call, look_back(self._database, call))
        if unjudged := self._unjudged(judgement):  # The others are judged as if those entries were not there.
            findings += unjudged
            call = call._replace(coverage=_leaving_out(call.coverage, {each.entry for each in unjudged}))
            judgement = judge(call, judgement.past)
        has_run = past.status in _STARTED
        has_spent = has_run and not (past.status is Status.ERROR and past.had_no_effect)
        judgement = checked(self._database, self._policy, judgement, call.now, take=has_spent)
        if has_run and not judgement.refusal:
            self._remember(judgement, past)
        return [*findings, *_findings(judgement)]

    def _candidate(self, past: PastCall) -> Candidate | None:
        plan = self._plans.get(past.tool) or self._learn(past.tool)
        call = Request(past.id, plan, past.arguments, past.caller, past.scope, self._driver)
        try:
            prepared = prepare.build(call, prepare.check(call))
        except Exception:  # noqa: BLE001 - the user's validators may raise anything
            sent = parsed(past.arguments) if isinstance(past.arguments, str) else past.arguments
            if not isinstance(sent, dict) or not _masked_names(sent):
                return None
            plan = Plan(
                _as_plain_json(plan.tool), plan.coverage, (), self._limits
            )  # A mask need not fit the schema.
            call, prepared = replace(call, plan=plan), prepare.as_stored(plan, json.dumps(sent))
        candidate = candidate_of(call, prepared, past.at)
        if past.is_caller_whole:
            return candidate
        caller = SimpleNamespace(id=past.caller.id, tenant=past.caller.tenant)
        caller.roles, caller.attributes = (
            _lacking(f"the caller's {each}") for each in ("roles", "attributes")
        )
        return candidate._replace(facts=candidate.facts._replace(caller=cast(Principal, caller)))

    def _learn(self, name: str) -> Plan:
        tool = self._tools[name]
        runnable = tool if tool.spec.handler else _as_plain_json(tool)
        return self._plans.setdefault(name, Plan(runnable, self._policy.coverage(tool), (), self._limits))

    def _unjudged(self, judgement: Judgement) -> list[Finding]:
        entries = judgement.call.coverage.entries
        lacks = {
            name: str(error)
            for name, error in judgement.errors.items()
            if isinstance(error, _NotRecordedError)
        }
        lacks |= {
            each.name: "the record lacks the whole of the earlier result"
            for each in entries
            if each.condition
            and isinstance(read := judgement.past.reads.get(each.name), Read)
            and read.entry
            and read.entry.call_id in self._cut
        }
        return [
            Finding(e.name, "unjudged", e.entry.enforce, lacks[e.name]) for e in entries if e.name in lacks
        ]

    def _remember(self, judgement: Judgement, past: PastCall) -> None:
        """Leave what the call would have left. One that was held is taken to have been approved."""
        call, trace = judgement.call, judgement.trace
        has_failed = past.status is Status.ERROR
        with self._database.transaction(durable=False) as session:
            labels.take(session, [(call.scope, call.coverage.labels)], call.now)
            if trace is None or (trace.things and has_failed and past.had_no_effect):
                return
            if past.status is Status.OK:
                text, began = json.dumps(past.result, ensure_ascii=False), conversations.last_number(session)
                entries = trace.read(call.now, began, text, _fractions(past.result))
            elif has_failed and call.tool.risk is RiskLevel.LOW:
                entries = trace.no_read(call.now, Kind.FAILED)
            else:
                entries = trace.no_read(
                    call.now, Kind.DECLINED if has_failed and past.had_no_effect else Kind.UNSURE
                )
            conversations.append(session, [*trace.used_up(call.now), *entries])
        if not past.is_result_whole:
            self._cut.add(past.id)


def _findings(judgement: Judgement) -> Iterator[Finding]:
    reasons = {each.entry.name: each.why for each in judgement.objections}
    for verdict in judgement.verdicts:
        error, why = judgement.errors.get(verdict.entry), reasons.get(verdict.entry, "")
        words = f"It could not be decided: {cause_of(error)}." if error else str(why)
        yield Finding(verdict.entry, verdict.effect, verdict.enforced, words)
    if (
        judgement.requirement
        and not judgement.refusal
        and not any(each.enforced for each in judgement.verdicts)
    ):
        yield Finding(THRESHOLD, "held", True, "")


def _without(call: Candidate, masked: set[str]) -> tuple[Candidate, list[Finding]]:
    """The call with its masked arguments unreadable, and the entries that are known to need them."""
    findings = [
        Finding(each.name, "unjudged", each.entry.enforce, f"the record lacks {min(names)}, which is masked")
        for each in call.coverage.entries
        if (names := masked & {name.partition(".")[0] for name in needed_arguments(each)})
    ]
    gaps = {name: _lacking(f"{name}, which is masked") for name in masked}
    coverage = _leaving_out(call.coverage, {each.entry for each in findings})
    coverage = replace(coverage, sames=frozenset(same for same in coverage.sames if masked.isdisjoint(same)))
    facts = call.facts._replace(args={**call.facts.args, **gaps})
    return call._replace(coverage=coverage, arguments={**call.arguments, **gaps}, facts=facts), findings


def _leaving_out(coverage: Coverage, names: set[str]) -> Coverage:
    return replace(
        coverage,
        require=tuple(each for each in coverage.require if each.name not in names),
        quotas=tuple(each for each in coverage.quotas if each.name not in names),
        rules=tuple(each for each in coverage.rules if each.name not in names),
    )


def _masked_names(arguments: Mapping[str, Any]) -> set[str]:
    return {name for name, value in arguments.items() if json.dumps(REDACTED) in json.dumps(value)}


def _as_plain_json(tool: ToolVersion) -> ToolVersion:
    return ToolVersion(tool.spec.definition, Handler(dict, is_async=False), tool.spec.options)


def _fractions(data: Any, path: Path = ()) -> Iterator[Path]:
    """A record does not say what was a Decimal, so text such as "80.00" is taken for one."""
    if isinstance(data, str) and _FRACTION.fullmatch(data):
        yield path
    elif isinstance(data, dict | list):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _fractions(each, (*path, key))
