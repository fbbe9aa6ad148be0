"""Why a call was held or denied, in words for whoever decides it."""

import json
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.policy.cel.values import Unreadable
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry, Rule, names_in
from toolcrib.policy.evaluation import Evaluation
from toolcrib.policy.explaining import clipped
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.remembering import may_remember
from toolcrib.store.history import transcripts, trusted
from toolcrib.store.log.records import time_of
from toolcrib.store.store import Store
from toolcrib.tools.arguments.secrets import REDACTED

_MOST_VALUES = 10


def untrusted_in(evaluation: Evaluation, judgement: Judgement) -> list[Any]:
    """The values that its entries objected to."""
    names = [each.entry for each in judgement.verdicts if each.effect in ("held", "denied")]
    return list(dict.fromkeys(value for name in names for value in evaluation.untrusted.get(name, ())))


def why_untrusted(store: Store, evaluation: Evaluation, values: Sequence[Any]) -> list[Reason]:
    store.writer.flush()  # Recent results are among its records.
    call, found = evaluation.call, list(_of_each(store, evaluation, values[:_MOST_VALUES]))
    if len(values) > _MOST_VALUES:
        found.append(reasons.MORE_UNTRUSTED(count=len(values) - _MOST_VALUES))
    if not call.scope.id:
        found.append(reasons.NOTHING_TRUSTED())
    elif not trusted.has_messages(store.database, transcripts.key_of(call.scope)):
        found.append(reasons.USER_NOT_HEARD())
    return found


def _of_each(store: Store, evaluation: Evaluation, values: Sequence[Any]) -> Iterator[Reason]:
    """One that approvers cannot see in the arguments may be made from a secret or a lookup, and is masked."""
    from toolcrib.policy.trust.origins import Places, origin_of
    from toolcrib.policy.trust.words import leaves

    call, masked = evaluation.call, evaluation.call.masked()
    shown = Places(masked, evaluation.found_links)
    secret = Places({name: each for name, each in call.arguments.items() if each != masked.get(name)})
    results = (each.value for each in evaluation.lookups.values() if type(each.value) is not Unreadable)
    looked_up = {str(each) for _, each in leaves(list(results))}
    for value in values:
        # A short one may be part of some text by chance, or because the model has listed its guesses.
        places = [e for e in shown.of(value) if e.form != "part" or not (call.scrub or evaluation.lookups)]
        if str(value) in looked_up:
            places = [each for each in places if masked[each.argument] in (value, [value])]
        origin = reasons.FROM_NOWHERE()
        if found := origin_of(store.database, call, value):
            row, field = found
            field = clipped(call.scrub(field) if call.scrub else field) if places else ""
            message = reasons.FROM_FIELD if field else reasons.FROM_RESULT
            origin = message(call=row.id, tool=row.tool, field=field, at=time_of(row.id).isoformat())
        if places:
            message = reasons.UNTRUSTED_VALUE if places[0].form == "value" else reasons.UNTRUSTED_PART
            yield message(argument=clipped(places[0].path), value=clipped(str(value)), origin=origin)
        elif places := secret.of(value):
            yield reasons.UNTRUSTED_VALUE(argument=clipped(places[0].argument), value=REDACTED, origin=origin)
        else:
            yield reasons.UNTRUSTED_HIDDEN(origin=origin)


def why_held(evaluation: Evaluation, judgement: Judgement) -> Iterator[Reason]:
    call, promises = evaluation.call, []
    effects = {each.entry: each.effect for each in judgement.verdicts if each.enforced}
    for each in call.coverage.entries:
        if (effect := effects.get(each.name)) == "remembered":
            yield reasons.RESTS_ON_APPROVAL(entry=each.name, approval=evaluation.remembered[each.name])
        elif effect == "held" and isinstance(rule := each.entry, Rule):
            yield from _of_rule(evaluation, each, judgement.explanation)
            if evaluation.answers[each.name].value is True and may_remember(call, rule):
                promises.append(_promise(call, each.name, rule))
        if effect in ("held", "denied"):
            yield from _of_labels(evaluation, each)
    yield from promises


def _of_rule(evaluation: Evaluation, rule: Compiled[Entry], explanation: str) -> Iterator[Reason]:
    """Of the values that it read, only arguments: approvers may not read lookups or results."""
    answer, name = evaluation.answers[rule.name], rule.name
    if answer.value is not True:
        yield reasons.HELD_UNDECIDED(entry=name)
    elif rule.condition is None:
        if rule.after:
            yield reasons.HELD_AFTER(entry=name, tool=", ".join(rule.after))
        elif not rule.seen:
            yield reasons.HELD_ALWAYS(entry=name, tool=evaluation.call.tool.name)
    elif rule.condition.is_function:
        function = getattr(getattr(rule.entry, "when", None), "__name__", "")
        yield reasons.HELD_BY_FUNCTION(entry=name, function=function)
    elif not (evaluation.untrusted.get(name) and all("trusted(" in each for each in answer.deciding)):
        condition = clipped(" ".join(" && ".join(answer.deciding).split()))
        yield reasons.HELD_BY_CONDITION(entry=name, condition=condition)
        for part, value in json.loads(explanation)["entries"][name]["read"].items():
            if part.startswith("args.") and part in condition and not isinstance(value, dict | list):
                yield reasons.ARGUMENT_IS(argument=part.removeprefix("args."), value=value)


def _of_labels(evaluation: Evaluation, entry: Compiled[Entry]) -> Iterator[Reason]:
    for label in entry.seen:
        if (taken := evaluation.past.seen.get(label)) and taken.call_id:
            at = time_of(taken.call_id).isoformat()
            yield reasons.LABEL_BROUGHT(label=label, call=taken.call_id, tool=taken.tool, at=at)
        elif taken:
            yield reasons.LABEL_TAKEN(label=label)


def _promise(call: ProposedCall, name: str, rule: Rule) -> Reason:
    same = reasons.WITH_THE_SAME(argument=", ".join(names_in(rule.remember))) if rule.remember else ""
    minutes = ceil(call.coverage.policy.memory_seconds / 60)
    return reasons.WILL_REMEMBER(
        entry=name,
        tool=call.tool.name,
        same=same,
        period=reasons.MINUTES(count=minutes) if minutes % 60 else reasons.HOURS(count=minutes // 60),
        policy_version=call.coverage.compiled.version,
    )
