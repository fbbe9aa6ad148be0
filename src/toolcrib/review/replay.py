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
from toolcrib.engine.call.candidates import candidate_of
from toolcrib.engine.call.state import CallState
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel_values import UndecidedError, Unreadable
from toolcrib.policy.checking import needed_arguments
from toolcrib.policy.coverage import CompiledPolicy, Coverage
from toolcrib.policy.judgement import Judgement, cause_of
from toolcrib.review.past_calls import PastCall
from toolcrib.store import open_database
from toolcrib.store.history import earlier_calls, spending
from toolcrib.store.log.call_rows import save_row
from toolcrib.store.log.records import CallRow, parsed
from toolcrib.tools.arguments.checking import Checker
from toolcrib.tools.arguments.secrets import REDACTED, find_secrets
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
        self._known: dict[str, tuple[ToolVersion, Checker, Coverage]] = {}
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
        judgement = Judgement(call, self._database)
        unjudged = self._unjudged(judgement)
        if unjudged:  # The others are judged as if those entries were not there.
            findings += unjudged
            call = call._replace(coverage=_leaving_out(call.coverage, {each.entry for each in unjudged}))
            judgement = Judgement(call, self._database)
        findings += _findings(judgement)
        if not judgement.refusal and past.status in _STARTED and call.coverage.writes_store:
            self._run(judgement, past)
        return findings

    def _candidate(self, past: PastCall) -> Candidate | None:
        tool, checker, coverage = self._known.get(past.tool) or self._learn(past.tool)
        call = CallState(tool, past.arguments, past.caller, self._driver, id=past.id, scope=past.scope)
        build = tool.spec.handler.build if tool.spec.handler else None
        try:
            call.values, call.arguments_json, _ = checker.check(past.arguments)
            call.values = build(call.values) if build else call.values
        except Exception:  # noqa: BLE001 - the user's validators may raise anything
            sent = parsed(past.arguments) if isinstance(past.arguments, str) else past.arguments
            if not isinstance(sent, dict) or not _masked_names(sent):
                return None
            call.tool = _as_plain_json(tool)  # A mask need not fit the schema.
            call.values, call.arguments_json = sent, json.dumps(sent)
        candidate = candidate_of(call, coverage, past.at)
        if past.is_caller_whole:
            return candidate
        caller = SimpleNamespace(id=past.caller.id, tenant=past.caller.tenant)
        caller.roles, caller.attributes = (
            _lacking(f"the caller's {each}") for each in ("roles", "attributes")
        )
        return candidate._replace(facts=candidate.facts._replace(caller=cast(Principal, caller)))

    def _learn(self, name: str) -> tuple[ToolVersion, Checker, Coverage]:
        tool = self._tools[name]
        definition = tool.spec.definition
        checker = Checker(
            definition, self._limits, find_secrets(definition.parameters, tool.spec.options.redact)
        )
        self._known[name] = (
            tool if tool.spec.handler else _as_plain_json(tool),
            checker,
            self._policy.coverage(tool),
        )
        return self._known[name]

    def _unjudged(self, judgement: Judgement) -> list[Finding]:
        lacks = {
            name: str(error)
            for name, error in judgement.errors.items()
            if isinstance(error, _NotRecordedError)
        }
        lacks |= {
            entry.name: "the record lacks the whole of the earlier result"
            for entry, id in judgement.earlier_ids
            if entry.condition and id in self._cut
        }
        entries = judgement.call.coverage.entries
        return [
            Finding(e.name, "unjudged", e.entry.enforce, lacks[e.name]) for e in entries if e.name in lacks
        ]

    def _run(self, judgement: Judgement, past: PastCall) -> None:
        """Leave what the call would have left. One that was held is taken to have been approved."""
        with self._database.transaction(durable=False) as session:
            judgement.call = _as_recorded(judgement.call)
            judgement.start(session, past.at)
            if past.status is Status.ERROR and past.had_no_effect:
                earlier_calls.forget(session, past.id)
                spending.give_back(session, past.id)
            elif past.status is Status.ERROR and judgement.call.tool.risk is RiskLevel.LOW:
                earlier_calls.forget(session, past.id)
            elif judgement.call.coverage.sames:
                text = json.dumps(past.result)
                save_row(
                    session,
                    CallRow(
                        past.id, past.tool, "", "", "", past.status.value, 0, "", "", text, "", "json", ""
                    ),
                )
                if past.status is Status.OK:
                    earlier_calls.succeed(
                        session, past.id, past.at.timestamp(), list(_fractions(past.result))
                    )
                if not past.is_result_whole:
                    self._cut.add(past.id)


def _findings(judgement: Judgement) -> Iterator[Finding]:
    for verdict in judgement.verdicts:
        error, why = judgement.errors.get(verdict.entry), judgement.reasons.get(verdict.entry, "")
        words = f"It could not be decided: {cause_of(error)}." if error else str(why)
        yield Finding(verdict.entry, verdict.effect, verdict.enforced, words)
    if judgement.requirement and not any(each.enforced for each in judgement.verdicts):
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


def _as_recorded(call: Candidate) -> Candidate:
    args = {
        name: REDACTED if isinstance(each, Unreadable) else each for name, each in call.facts.args.items()
    }
    return call._replace(facts=call.facts._replace(args=args))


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
