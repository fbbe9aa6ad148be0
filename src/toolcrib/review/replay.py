"""What a policy would have done to past calls. They are judged like live ones, on a store in memory."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from toolcrib.base.calls import Principal, RiskLevel, Status
from toolcrib.base.serialization import dump_json, to_text
from toolcrib.engine import prepare
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.decide import proposed_call
from toolcrib.engine.runtime import Runtime
from toolcrib.policy.after import Read
from toolcrib.policy.cel.values import UndecidedError, Unreadable
from toolcrib.policy.checking import needed_arguments
from toolcrib.policy.coverage import Compiled, Coverage
from toolcrib.policy.entries import Rule
from toolcrib.policy.evaluation import Answer, Evaluation, Past, look_back
from toolcrib.policy.judgement import Judgement, judge
from toolcrib.policy.lookups import Lookup, Wanted, ended, failed, things_of, tool_for
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.remembering import Approved
from toolcrib.policy.stored_values import UNKNOWN_RESULT, as_data, without_masks
from toolcrib.policy.totals import checked
from toolcrib.policy.transcript import GapError
from toolcrib.policy.trust.keeping import of_message, of_result
from toolcrib.review.past_calls import ALLOWED, HELD, STARTED, PastCall
from toolcrib.store import open_database
from toolcrib.store.history import conversations, labels, transcripts, trusted
from toolcrib.store.history.conversations import Kind
from toolcrib.store.history.transcripts import MESSAGES
from toolcrib.store.log.records import parsed
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.definition import PLAIN_JSON
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.providers.wire import Wire

THRESHOLD = "threshold"
"""Stands for an entry where a call is held for its risk alone."""
UNJUDGED = "unjudged"


class Finding(NamedTuple):
    entry: str
    effect: str
    """A verdict's, or `UNJUDGED` where the record lacks what the entry needs."""
    enforced: bool
    why: str


class Judged(NamedTuple):
    outcome: str
    """`ALLOWED`, `HELD`, or the status of its refusal."""
    findings: list[Finding]
    judgement: Judgement | None = None
    """None for a call that would never have reached the policy."""
    why: str = ""
    """That it would not."""


class _NotRecordedError(UndecidedError):
    pass


def _lacking(what: str) -> Unreadable:
    return Unreadable(_NotRecordedError, f"the record lacks {what}")


class Replay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._plans = runtime, dict[str, Plan]()
        self._wire = Wire(list(runtime.catalog.serving.values()), "openai")
        self._database = open_database(None)
        self._cut: set[str] = set()
        self._unheard: set[str] = set()
        """The conversations whose user said something that was not kept."""
        self._approved: dict[object, list[tuple[float, Approved]]] = defaultdict(list)

    def close(self) -> None:
        self._database.close()

    def judge(self, past: PastCall) -> Judged:
        """Give them in order."""
        if past.messages or past.gaps:
            with self._database.transaction(durable=False) as session:
                transcripts.save(session, past.messages)
                transcripts.note_gaps(
                    session, ((transcripts.key_of(past.scope), each) for each in past.gaps), 0
                )
            self._hear(past)
        if isinstance(call := self._proposed(past), Judged):
            return call
        findings: list[Finding] = []
        if not past.is_test and (masked := _masked_names(call.arguments)):
            call, findings = _without(call, masked)
        with self._database.session() as session:
            found = look_back(session, call)
        judgement = self._decide(call, found, past)
        # The others are judged as if those entries were not there, and may then need lookups of their own.
        while unjudged := self._unjudged(judgement):
            findings += unjudged
            call = call._replace(coverage=_leaving_out(call.coverage, {each.entry for each in unjudged}))
            judgement = self._decide(call, judgement.past, past)
        has_run = past.status in STARTED and not past.starts_later
        has_spent = has_run and not (past.status is Status.ERROR and past.had_no_effect)
        judgement = checked(self._database, self._runtime.policy, judgement, call.now, take=has_spent)
        if has_run and not judgement.refusal:
            self._remember(judgement, past)
        outcome = refusal[0] if (refusal := judgement.refusal) else HELD if judgement.requirement else ALLOWED
        return Judged(outcome, [*findings, *_findings(judgement)], judgement)

    def _hear(self, past: PastCall) -> None:
        if MESSAGES in past.gaps and not past.messages:
            self._unheard.add(transcripts.key_of(past.scope))
        for line in past.messages if self._runtime.policy.reads_trust else ():
            trusted.add(self._database, of_message(line.conversation, json.loads(line.result)))

    def _approvals(self, call: ProposedCall, rule: Compiled[Rule]) -> list[Approved]:
        return [each for at, each in self._approved[_asking(call, rule.name)] if at > call.remembered_since]

    def _proposed(self, past: PastCall) -> ProposedCall | Judged:
        name, arguments = self._wire.restore(past.tool, past.arguments)
        if (tool := self._runtime.catalog.for_permits(name)) is None:
            return Judged(Status.NOT_FOUND, [], why=f"There is no tool {name!r}.")
        if past.is_refused_early or (past.is_caller_whole and not tool.permits(past.caller)):
            return Judged(Status.DENIED, [], why="The caller lacks the tool's roles.")
        call = self._request(past, tool, arguments)
        try:
            prepared = _prepared(call)
        except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
            sent = parsed(arguments) if isinstance(arguments, str) else arguments
            if past.is_test or not isinstance(sent, dict) or not _masked_names(sent):
                return Judged(Status.INVALID, [], why=str(error))
            # A mask need not fit the schema.
            plan = Plan(_as_plain_json(tool), call.plan.coverage, (), self._runtime.limits)
            call, prepared = replace(call, plan=plan), prepare.as_stored(plan, json.dumps(sent))
        proposed = proposed_call(call, prepared, past.at)
        if past.is_caller_whole:
            return proposed
        caller = SimpleNamespace(id=past.caller.id, tenant=past.caller.tenant)
        caller.roles, caller.attributes = (
            _lacking(f"the caller's {each}") for each in ("roles", "attributes")
        )
        return proposed._replace(caller=cast(Principal, caller))

    def _request(self, past: PastCall, tool: ToolVersion, arguments: object) -> Request:
        if tool.name not in self._plans:
            runnable = tool if tool.spec.handler else _as_plain_json(tool)
            self._plans[tool.name] = Plan(runnable, self._runtime.coverage(tool), (), self._runtime.limits)
        return Request(
            past.id,
            self._plans[tool.name],
            arguments,
            past.caller,
            past.scope,
            self._runtime.threads.blocking,
        )

    def _decide(self, call: ProposedCall, known: Past, past: PastCall) -> Judgement:
        evaluation = Evaluation(call, known, self._database, self._approvals)
        while True:
            if (judgement := judge(evaluation)) is None:
                assert evaluation.wanted is not None
                evaluation.lookups[evaluation.wanted.key] = self._look_up(call, evaluation.wanted, past)
            elif users := judgement.reliance and judgement.reliance.users(self._database):
                evaluation.undecided = {*evaluation.undecided, *(thing for thing, _ in users)}
            else:
                if transcripts.key_of(call.scope) in self._unheard:
                    unheard = Answer(None, _NotRecordedError("the record lacks what the user said"))
                    evaluation.answers |= dict.fromkeys(evaluation.untrusted, unheard)
                return judgement

    def _look_up(self, call: ProposedCall, wanted: Wanted, past: PastCall) -> Lookup:
        """The last that was given for the same arguments."""
        if isinstance(tool := tool_for(call, name := wanted.tool), Lookup):
            return tool
        if (asked := self._try(past, tool, to_text(wanted.arguments))) is None:
            return ended(name, Status.INVALID)
        things = things_of(call, name, wanted.arguments, asked.effective())
        for each in reversed(past.lookups):
            given = self._try(past, tool, each.arguments) if each.tool == name and each.status else None
            if given and (given.sent == asked.sent or given.effective() == asked.effective()):
                if each.status != Status.OK:
                    return ended(name, each.status, things)
                value = as_data(each.result) if isinstance(each.result, str) else each.result
                if not past.is_test:
                    lacking = _lacking(f"a value of the lookup with {name}, which is masked")
                    value = without_masks(value, to_text(value), call.coverage.masks, lacking)
                return Lookup(value, value, things)
        if past.is_test:
            return failed(f"its `lookups` have no result of {name} for {asked.text}", things)
        return Lookup(lacking := _lacking(f"the lookup with {name}"), lacking)

    def _try(self, past: PastCall, tool: ToolVersion, arguments: object) -> Prepared | None:
        try:
            return _prepared(self._request(past, tool, arguments))
        except Exception:  # noqa: BLE001 - the user's validators may raise anything
            return None

    def _unjudged(self, judgement: Judgement) -> list[Finding]:
        entries = judgement.call.coverage.entries
        lacks = {
            name: str(answer.error)
            for name, answer in judgement.answers.items()
            if isinstance(answer.error, _NotRecordedError | GapError)
        }
        lacks |= {
            each.name: "the record lacks the whole of the earlier result"
            for each in entries
            if each.condition
            and isinstance(read := judgement.past.reads.get(each.name), Read)
            and read.entry
            and read.entry.call_id in self._cut
        }
        return [Finding(e.name, UNJUDGED, e.entry.enforce, lacks[e.name]) for e in entries if e.name in lacks]

    def _remember(self, judgement: Judgement, past: PastCall) -> None:
        """Leave what the call would have left. One that was held is taken to have been approved."""
        call, trace, result = judgement.call, judgement.trace, past.result
        has_failed = past.status is Status.ERROR
        text = UNKNOWN_RESULT
        if past.status is Status.OK and past.is_result_whole and (trace or call.coverage.gives_trust):
            text = _as_kept(self._plans[call.tool.name], call, result)
            if call.coverage.gives_trust and call.scope.id:  # A record's secrets cannot be read.
                trusted.add(self._database, of_result(call._replace(arguments=call.masked()), text))
        for each in judgement.rulings:
            if each.effect == HELD and judgement.answers[each.entry].value is True:
                self._approved[_asking(call, each.entry)].append((call.now, Approved(call.id, call.masked())))
        with self._database.transaction(durable=False) as session:
            labels.take(session, [(call.scope, call.coverage.labels, labels.Bringer())], call.now)
            if trace is None or (trace.things and has_failed and past.had_no_effect):
                return
            line = None
            if past.status in (Status.UNKNOWN, Status.RUNNING):
                line = trace.line
            elif not (call.tool.spec.options.read_only or (has_failed and past.had_no_effect)):
                line = trace.said(transcripts.FAILED, ())
            if past.status is Status.OK:
                entries = trace.read(call.now, conversations.last_number(session), text, past.decimals)
                line = trace.said(
                    dump_json(as_data(text)) if isinstance(result, str) else text, past.decimals
                )
            elif has_failed and call.tool.risk is RiskLevel.LOW:
                entries = trace.no_read(call.now, Kind.FAILED)
            else:
                entries = trace.no_read(
                    call.now, Kind.DECLINED if has_failed and past.had_no_effect else Kind.UNSURE
                )
            conversations.append(session, [*trace.used_up(call.now), *entries])
            if past.status is Status.UNKNOWN:
                conversations.claim(session, trace._replace(subjects=()).claims(""))
            transcripts.save(session, [line] if line else [])
        if not past.is_result_whole:
            self._cut.add(past.id)


def _asking(call: ProposedCall, rule: str) -> object:
    return transcripts.key_of(call.scope), call.caller.id, call.tool.name, rule


def _prepared(call: Request) -> Prepared:
    return prepare.build(call, prepare.check(call))


def _as_kept(plan: Plan, call: ProposedCall, result: Any) -> str:
    text = result if isinstance(result, str) else to_text(result)
    text = call.scrub(text) if call.scrub else text
    return plan.masker.text(text) if plan.masker else text


def _findings(judgement: Judgement) -> Iterator[Finding]:
    reasons = {each.entry.name: each.why for each in judgement.objections}
    for verdict in judgement.verdicts:
        answer, why = judgement.answers.get(verdict.entry), reasons.get(verdict.entry, "")
        words = f"It could not be decided: {answer.cause}." if answer and answer.error else str(why)
        yield Finding(verdict.entry, verdict.effect, verdict.enforced, words)
    if (
        judgement.requirement
        and not judgement.refusal
        and not any(each.enforced for each in judgement.verdicts)
    ):
        yield Finding(THRESHOLD, HELD, True, "")


def _without(call: ProposedCall, masked: set[str]) -> tuple[ProposedCall, list[Finding]]:
    """The call with its masked arguments unreadable, and the entries that are known to need them."""
    findings = [
        Finding(each.name, UNJUDGED, each.entry.enforce, f"the record lacks {min(names)}, which is masked")
        for each in call.coverage.entries
        if (names := masked & {name.partition(".")[0] for name in needed_arguments(each)})
    ]
    gaps = {name: _lacking(f"{name}, which is masked") for name in masked}
    coverage = _leaving_out(call.coverage, {each.entry for each in findings})
    coverage = replace(coverage, sames=frozenset(same for same in coverage.sames if masked.isdisjoint(same)))
    return call._replace(
        coverage=coverage, arguments={**call.arguments, **gaps}, args={**call.args, **gaps}
    ), findings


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
    return ToolVersion(tool.spec.definition, PLAIN_JSON, tool.spec.options)
