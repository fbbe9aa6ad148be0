"""Judges a waiting call as it is, or as if its caller had sent an approver's changes. Nothing is stored."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from toolcrib.approvals.service import EditRefusedError
from toolcrib.base import clock, reasons
from toolcrib.base.drivers import Driver, run_sync
from toolcrib.base.in_call import in_call
from toolcrib.base.messages import Reason
from toolcrib.engine import prepare
from toolcrib.engine.call.outcomes import explain
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.decide import Decider
from toolcrib.engine.plans import Plans
from toolcrib.engine.start import approval_note, context_of
from toolcrib.policy.quota_usage import Balance, of_call, recounted
from toolcrib.policy.totals import checked
from toolcrib.store.calls.ticket import Edit, Ticket
from toolcrib.store.db.database import Database
from toolcrib.store.log.records import with_why
from toolcrib.store.principals import current_principal
from toolcrib.tools.arguments.from_python import to_arguments
from toolcrib.tools.arguments.refusals import Fault, InvalidArguments, faults_in
from toolcrib.tools.arguments.secrets import REDACTED

Json = dict[str, Any]

_FORECAST_SECONDS = 30
"""How long one serves those who keep asking, since users' validators and conditions run to make it."""


class Forecast(NamedTuple):
    """What a waiting call would meet if it ran now, bar the policy's lookups."""

    refusal: Reason | None = None
    """For anything but a lack of quota."""
    balances: Sequence[Balance] = ()


class Editor:
    def __init__(
        self, database: Database, catalog: Catalog, plans: Plans, decider: Decider, driver: Driver
    ) -> None:
        self._database = database
        self._catalog = catalog
        self._plans = plans
        self._decider = decider
        self._driver = driver
        self._forecasts: dict[object, tuple[float, Forecast]] = {}

    def judge(self, ticket: Ticket, given: Mapping[str, Any]) -> Edit | None:
        """None if nothing changes. Raises `EditRefusedError`."""
        shown = ticket.shown_arguments()
        try:
            given = to_arguments(given)
        except ValueError as error:
            raise EditRefusedError(reasons.EDIT_FAILS(why=str(error))) from None
        # Compared with the masked form, so that a refusal cannot confirm a guess at a secret.
        changes = {name: given[name] for name in differing(shown, given) if name in given}
        if not changes:
            return None
        call = self._as_it_stands(ticket)
        editable = [name for name in ticket.editable_names if name in call.plan.options.editable]
        for name in changes:
            if name not in editable:
                raise EditRefusedError(reasons.NOT_EDITABLE(name=name[:200]))
        first = prepare.as_stored(call.plan, ticket.payload)
        edited = _edited(call, first, ticket, changes, shown)
        # Wording: these texts are the arguments, as JSON.
        if not ticket.has_secrets and edited.text == first.text and not differing(shown, edited.masked()):
            return None  # A repair has undone it, as when "10" is given for 10.
        # No approver has its caller's deps. What is passed over is judged when the call runs.
        judgement = run_sync(in_call(self._decider.preview(call, edited, may_look_up=not ticket.needs_deps)))
        judgement = checked(self._database, self._plans.policy, judgement, clock.now())
        if judgement.refusal:
            raise EditRefusedError(reasons.EDIT_FAILS(why=judgement.refusal[1]))
        masked, told = edited.masked(), ticket.row.why
        # It is remembered only if its approver was told so before they decided.
        why = [each for each in judgement.why if each in told or not reasons.WILL_REMEMBER.matches(each)]
        return Edit(
            payload=edited.text,
            arguments=_text(edited.masked_sent()),
            resolved=json.dumps(edited.resolved),
            resolved_masked=json.dumps(edited.masked_changes()),
            context=with_why(context_of(edited, None), why),
            fingerprint=edited.fingerprint(call.principal),
            first_fingerprint=ticket.first_fingerprint or first.fingerprint(call.principal),
            note=run_sync(in_call(approval_note(call, edited))) if call.plan.options.approval_note else "",
            requirement=judgement.requirement,
            verdicts=judgement.verdicts,
            policy_version=call.plan.policy_version,
            explanation=judgement.explanation,
            change=reasons.EDITED(
                before=_text({name: shown[name] for name in changes if name in shown}),
                after=_text({name: masked[name] for name in changes if name in masked}),
            ),
        )

    def forecast(self, ticket: Ticket, *, is_fresh: bool) -> Forecast:
        """What is spent is always counted now. Unless it `is_fresh`, the call may not be judged again."""
        key, now = (ticket.id, ticket.revision, self._plans.policy.version), time.monotonic()
        until, (refusal, balances) = self._forecasts.get(key, (0, Forecast()))
        if not is_fresh and now < until:
            return Forecast(refusal, recounted(self._database, balances))
        forecast = self._foresee(ticket)
        kept = {name: each for name, each in self._forecasts.items() if now < each[0]}
        self._forecasts = kept | {key: (now + _FORECAST_SECONDS, forecast)}
        return forecast

    def _foresee(self, ticket: Ticket) -> Forecast:
        try:
            call = self._as_it_stands(ticket)
        except EditRefusedError as error:  # Unless its caller is gone, another process may run it.
            why = error.reason.values.get("why")
            return Forecast(why if reasons.CALLER_GONE.matches(why) else None)
        if not call.plan.tool.permits(call.principal):
            return Forecast(reasons.NO_PERMISSION(caller=call.principal.id, name=call.name))
        try:
            prepared = _built(call, ticket.payload, ticket.resolved)
        except EditRefusedError:  # Its own program may have what its validators need.
            is_elsewhere = ticket.needs_deps or (call.plan.handler and call.plan.handler.is_direct_only)
            return Forecast(None if is_elsewhere else reasons.INVALID_ARGUMENTS())
        if not (call.plan.coverage.entries or call.plan.coverage.mistakes):
            return Forecast()
        judgement = run_sync(in_call(self._decider.preview(call, prepared, may_look_up=False)))
        why = judgement.refusal[1] if judgement.refusal else None
        return Forecast(why, of_call(self._database, self._plans.policy, judgement))

    def _as_it_stands(self, ticket: Ticket) -> Request:
        """The call of its own caller, in its own conversation."""
        if ticket.attempts:
            raise EditRefusedError(reasons.EDIT_AFTER_START())
        if ticket.is_locked:
            raise EditRefusedError(reasons.EDIT_FAILS(why=reasons.NO_ENCRYPTION_KEY()))
        tool = self._catalog.registered(ticket.row.tool, ticket.row.version)
        if tool is None or not (tool.spec.handler or ticket.permit):
            raise EditRefusedError(reasons.NO_HANDLER_HERE(version=ticket.row.version))
        with self._database.session() as session:
            caller = current_principal(session, ticket.caller.principal())
        if caller is None:
            raise EditRefusedError(reasons.EDIT_FAILS(why=reasons.CALLER_GONE()))
        plan = self._plans.for_permit(tool, ticket.payload) if ticket.permit else self._plans.of(tool)
        return Request(ticket.id, plan, ticket.payload, caller, ticket.scope(), self._driver)


def differing(old: Json, new: Json) -> list[str]:
    """The names whose values differ. `10.0` is `10`, but `true` is not `1`."""

    def read(data: Json) -> Any:
        return json.loads(_text(data), parse_int=number, parse_float=number)

    def number(text: str) -> tuple[Decimal]:
        return (Decimal(text),)

    old, new = read(old), read(new)
    return [name for name in new | old if name not in old or name not in new or old[name] != new[name]]


def _edited(call: Request, first: Prepared, ticket: Ticket, changes: Json, shown: Json) -> Prepared:
    approved = again = first.sent | json.loads(ticket.resolved or "{}")
    # A default such as a fresh id stays as the approver saw it. One that follows from an edit moves.
    with suppress(EditRefusedError):
        again = _built(call, first.text).effective()
    kept = {k: v for k, v in approved.items() if k not in changes and again.get(k) != v}
    sent = first.sent | {k: _unmasked(k, v, shown.get(k), approved.get(k)) for k, v in changes.items()}
    with _refusing(call, first):
        text = prepare.check(replace(call, raw=sent)).text
    edited = _built(call, text)
    return _built(call, text, json.dumps(edited.resolved | kept)) if kept else edited


def _built(call: Request, text: str, resolved: str = "") -> Prepared:
    with _refusing(call, stored := prepare.as_stored(call.plan, text)):
        return prepare.build(call, stored, resolved)


@contextmanager
def _refusing(call: Request, prepared: Prepared) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
        from pydantic import ValidationError

        result = explain(call, prepared, error, started=False).result
        refused = EditRefusedError(reasons.EDIT_FAILS(why=result.text))
        if isinstance(error, InvalidArguments):
            refused.faults = error.faults
        elif isinstance(error, ValidationError):
            refused.faults = faults_in(error, result.text)
        elif reasons.TOOL_ERROR.matches(result.reason):
            refused.faults = [Fault((), "message", result.text.rstrip(".。"))]
        raise refused from None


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
