"""Judges a waiting call as it is, or as if its caller had sent an approver's changes. Nothing is stored."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from toolcrib.approvals.service import EditRefusedError
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Result
from toolcrib.base.drivers import Driver, run_sync
from toolcrib.base.limits import Limits
from toolcrib.engine.call.identity import fingerprint
from toolcrib.engine.call.outcomes import explain
from toolcrib.engine.call.preparing import rebuild_values
from toolcrib.engine.call.state import CallState
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.pipeline.approval import approval_note
from toolcrib.engine.pipeline.policy import PolicyStep
from toolcrib.policy.judgement import Judgement
from toolcrib.store.calls.durable_call import DurableCall, Edit
from toolcrib.tools.arguments.from_python import to_arguments
from toolcrib.tools.arguments.secrets import REDACTED, find_secrets

Json = dict[str, Any]


class Editor:
    def __init__(
        self,
        catalog: Catalog,
        policy: PolicyStep,
        limits: Limits,
        driver: Driver,
        current: Callable[[Principal], Principal | None],
    ) -> None:
        self._catalog = catalog
        self._policy = policy
        self._limits = limits
        self._driver = driver
        self._current = current

    def judge(self, durable: DurableCall, given: Mapping[str, Any]) -> Edit | None:
        """None if nothing changes. Raises `EditRefusedError`."""
        shown = durable.shown_arguments()
        try:
            given = to_arguments(given)
        except ValueError as error:
            raise EditRefusedError(reasons.EDIT_FAILS(why=str(error))) from None
        # Compared with the masked form, so that a refusal cannot confirm a guess at a secret.
        changes = {name: value for name, value in given.items() if name not in shown or value != shown[name]}
        if not changes:
            return None
        call = self._as_it_stands(durable)
        editable = [name for name in durable.editable_names if name in call.tool.spec.options.editable]
        for name in changes:
            if name not in editable:
                raise EditRefusedError(reasons.NOT_EDITABLE(name=name[:200]))
        first = fingerprint(call)
        self._apply(call, durable, changes, shown)
        run_sync(self._policy.judge_again(call, durable))
        if call.judgement and call.judgement.refusal:
            raise EditRefusedError(reasons.EDIT_FAILS(why=call.judgement.refusal[1]))

        sent, masked = call.sent_arguments(), call.masked_arguments()
        return Edit(
            payload=call.arguments_json,
            arguments=_text(call.secrets.mask(sent) if call.secrets else sent),
            resolved=json.dumps(call.resolved),
            resolved_masked=json.dumps(call.masked_changes()),
            fingerprint=fingerprint(call),
            first_fingerprint=durable.first_fingerprint or first,
            note=run_sync(approval_note(call, masked)) if call.tool.spec.options.approval_note else "",
            requirement=call.requirement,
            verdicts=call.verdicts,
            change=reasons.EDITED(
                before=_text({name: shown[name] for name in changes if name in shown}),
                after=_text({name: masked[name] for name in changes if name in masked}),
            ),
        )

    def judge_unchanged(self, durable: DurableCall) -> Judgement | None:
        """What the policy would say if it ran now. None if this process could not run it."""
        try:
            call = self._as_it_stands(durable)
            _refuse(rebuild_values(call, durable.resolved))
        except EditRefusedError:
            return None
        run_sync(self._policy.judge_again(call, durable))
        return call.judgement

    def _as_it_stands(self, durable: DurableCall) -> CallState:
        """The call of its own caller, in its own conversation."""
        if durable.attempts:
            raise EditRefusedError(reasons.EDIT_AFTER_START())
        if durable.is_locked:
            raise EditRefusedError(reasons.EDIT_FAILS(why=reasons.NO_ENCRYPTION_KEY()))
        tool = self._catalog.registered(durable.row.tool, durable.row.version)
        if tool is None or tool.spec.handler is None:
            raise EditRefusedError(reasons.NO_HANDLER_HERE(version=durable.row.version))
        if (caller := self._current(durable.caller.principal())) is None:
            raise EditRefusedError(reasons.EDIT_FAILS(why=reasons.CALLER_GONE()))
        call = CallState(tool, durable.payload, caller, self._driver, id=durable.id, scope=durable.scope())
        call.arguments_json = durable.payload
        call.secrets = find_secrets(tool.spec.definition.parameters, tool.spec.options.redact)
        return call

    def _apply(self, call: CallState, durable: DurableCall, changes: Json, shown: Json) -> None:
        from toolcrib.tools.arguments.checking import (
            Checker,  # A program that only lists tools need not load it.
        )

        sent = call.sent_arguments()
        approved = sent | json.loads(durable.resolved or "{}")
        # A default such as a fresh id stays as the approver saw it. One that follows from an edit moves.
        again = approved if rebuild_values(call, "") else call.effective_arguments()
        kept = {k: v for k, v in approved.items() if k not in changes and again.get(k) != v}
        edited = sent | {k: _unmasked(k, v, shown.get(k), approved.get(k)) for k, v in changes.items()}
        try:
            checker = Checker(call.tool.spec.definition, self._limits, call.secrets)
            call.arguments_json = checker.check(edited)[1]
        except Exception as error:  # noqa: BLE001 - as in the step `validation`
            _refuse(explain(call, error))
        _refuse(rebuild_values(call, ""))
        call.effective_arguments()
        if kept:
            _refuse(rebuild_values(call, json.dumps((call.resolved or {}) | kept)))


def _refuse(refusal: Result | None) -> None:
    if refusal:
        raise EditRefusedError(reasons.EDIT_FAILS(why=refusal.text))


def _unmasked(name: str, given: Any, shown: Any, real: Any) -> Any:
    """`given`, with each mask that was left in its place standing for the secret behind it."""
    if given == shown:
        return real
    if isinstance(given, dict) and isinstance(shown, dict):
        return {key: _unmasked(name, each, shown.get(key), real.get(key)) for key, each in given.items()}
    # Items of a list may have moved, so nothing says which secret a mask there stands for.
    if REDACTED in _text(given) and REDACTED in _text(shown):
        raise EditRefusedError(reasons.MASK_MOVED(name=name))
    return given


def _text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)
