"""Running the conditions of one call's entries, each once, and noting what they went by.

A condition that needs a lookup is interrupted, and run again when that has been made. One that would keep an
event loop waiting is interrupted too, and run again on a thread.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.deadlines import run_briefly
from toolcrib.base.errors import StoreError
from toolcrib.base.messages import Reason
from toolcrib.policy import after, stored_values
from toolcrib.policy.after import Missing, Read
from toolcrib.policy.cel.arithmetic import to_decimal
from toolcrib.policy.cel.frame import MOST_STEPS, Part
from toolcrib.policy.cel.values import UndecidedError, plain, scalars
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry, Rule
from toolcrib.policy.facts import Earlier
from toolcrib.policy.lookups import MOST_LOOKUPS, Lookup, Wanted, key_of
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.remembering import Approvals, answering, may_remember
from toolcrib.policy.shell.frame import ShellFrame
from toolcrib.policy.transcript import Transcript
from toolcrib.store.db.database import Database, Session
from toolcrib.store.history import conversations, labels

if TYPE_CHECKING:
    from toolcrib.policy.trust.checking import Trust

_HURRIED_STEPS = 2000
"""About a millisecond of an event loop's time."""


class Past(NamedTuple):
    """What a call's entries need to know of its conversation."""

    seen: Mapping[str, labels.Bringer] = {}
    """The labels that they ask about, and that it has taken."""
    reads: Mapping[str, Read | Missing] = {}
    """By the name of each entry that has `after`."""
    transcript: Transcript | None = None
    began: int = 0
    """The number of the log's last entry, if they may look something up."""

    def has_seen(self, entry: Compiled[Entry]) -> bool:
        return not entry.seen or not self.seen.keys().isdisjoint(entry.seen)


def look_back(reader: Session, call: ProposedCall) -> Past:
    coverage, since = call.coverage, call.remembered_since
    asked = coverage.dependencies.labels
    past = Past({e: by for e in asked if (by := labels.bringer_of(reader, call.scope, e, since))})
    found: dict[object, Read | Missing] = {}
    reads, transcript = {}, None
    for each in coverage.entries:
        if each.after and past.has_seen(each):
            if (search := (each.after, each.same, each.may_rely)) not in found:
                found[search] = after.find(reader, call, each)
            reads[each.name] = found[search]
    if coverage.recalled and call.scope.id:
        transcript = Transcript(reader, call.scope, coverage.recalled, call.id, coverage.masks)
    began = conversations.last_number(reader) if coverage.relies_on_lookups else 0
    return Past(past.seen, reads, transcript, began)


class Answer(NamedTuple):
    value: Any
    """That of the entry's condition, true if it has none, or the `Reason` why there is no value."""
    error: Exception | None = None
    deciding: Sequence[str] = ()
    read: Mapping[Part, Any] = {}
    looked_up: Collection[str] = ()
    earlier: Earlier | None = None

    @property
    def cause(self) -> str:
        """Why it could not be decided, without any value, which may be a secret."""
        if self.error is None:
            return str(self.value) if isinstance(self.value, Reason) else ""
        if isinstance(self.error, UndecidedError):
            return str(self.error)
        return f"it raised {type(self.error).__name__}"


class Interruption(BaseException):
    """Of a kind that a function's `except Exception` lets through."""


class Evaluation(ShellFrame):
    is_hurried = False
    """It is on an event loop, so a long condition is interrupted, with nothing `wanted`."""
    wanted: Wanted | None = None
    undecided: Collection[str] = ()
    """The things that a call with an unknown outcome relied on."""
    _is_enforced = True
    _entry_name = ""
    _is_lenient = False
    """Every value passes for trusted, so that the condition goes on to the next."""

    def __init__(self, call: ProposedCall, past: Past, database: Database, approvals: Approvals) -> None:
        super().__init__(
            call.coverage.compiled.definitions, call.args, call.caller, call.tool.view, call.moment
        )
        self.call, self.past, self.arguments = call, past, call.arguments
        self.answers: dict[str, Answer] = {}
        self.lookups: dict[str, Lookup] = {}
        self.reads: dict[int, tuple[Compiled[Entry], Read]] = {}
        """Those that must still hold when the call starts."""
        self.things: set[str] = set()
        """What those were about, where the call relies on them."""
        self.untrusted: dict[str, dict[Any, None]] = {}
        """By entry, the values that its condition has found not to be trusted."""
        self.remembered: dict[str, str] = {}
        """By rule, the approval that answers it."""
        self._database, self._approvals = database, approvals
        self._surveyed: dict[str, bool] = {}
        self._contents: dict[str, tuple[Any, Any]] = {}
        self._spent: dict[str, int] = {}
        self._tried: set[str] = set()

    def answer(self, entry: Compiled[Entry]) -> Answer:
        """Raises `Interruption`."""
        if (answer := self.answers.get(entry.name)) is None:
            answer = self.answers[entry.name] = self._evaluate(entry)
        if self.undecided and not self.looked_at(entry).isdisjoint(self.undecided):
            why = reasons.THING_UNKNOWN()
            answer = self.answers[entry.name] = answer._replace(value=why, error=None)
        return answer

    def survey(self, entry: Compiled[Entry]) -> bool:
        """Note every untrusted value that it could ask about. False if some may have escaped that."""
        if entry.reads_trust and entry.name not in self._surveyed:
            variables, self.is_thorough, self.is_complete = self._variables, True, True
            try:
                for is_lenient in (False, True):
                    self._variables, self._is_lenient = {}, is_lenient
                    value = self._evaluate(entry).value
                    self.is_complete &= type(value) is bool
            finally:
                self._variables, self.is_thorough, self._is_lenient = variables, False, False
            # Nothing can make a function go on, once it has found another reason to hold the call.
            is_cut_short = value is True and entry.condition and entry.condition.is_function
            self._surveyed[entry.name] = self.is_complete and not is_cut_short
        return self._surveyed.get(entry.name, True)

    def is_remembered(self, rule: Compiled[Rule]) -> bool:
        if rule.name not in self.remembered and may_remember(self.call, rule.entry) and self.survey(rule):
            if self.is_hurried:
                raise Interruption
            untrusted, earlier = list(self.untrusted.get(rule.name, ())), self._approvals(self.call, rule)
            self.remembered[rule.name] = answering(self.call, rule.entry, untrusted, earlier)
        return bool(self.remembered.get(rule.name))

    def looked_at(self, entry: Compiled[Entry]) -> set[str]:
        """The things of the lookups that the call relies on through this entry."""
        keys = answer.looked_up if entry.is_relying and (answer := self.answers.get(entry.name)) else ()
        return {thing for key in keys for thing in self.lookups[key].things}

    def _evaluate(self, entry: Compiled[Entry]) -> Answer:
        self.earlier = None
        if entry.after and (why := self._find_earlier(entry)):
            return Answer(why)
        if entry.condition is None:
            return Answer(True)
        self.read, self.looked_up, self.deciding, self.wanted = {}, set(), [], None
        self._entry_name = entry.name
        self._is_enforced, spent, failure = entry.entry.enforce, self._spent.get(entry.name, 0), None
        self.steps = steps = min(MOST_STEPS - spent, _HURRIED_STEPS if self.is_hurried else MOST_STEPS)
        try:
            value = entry.condition.evaluate(self)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the stricter reading holds
            value, failure = reasons.UNDECIDED(entry=entry.name), error
        finally:
            if self.wanted:  # Even if a function has caught the interruption.
                self._spent[entry.name] = spent + steps - self.steps
                raise Interruption
        return Answer(value, failure, self.deciding, self.read, self.looked_up, self.earlier)

    def run_out(self) -> None:
        if self.is_hurried:
            raise Interruption
        super().run_out()

    def lookup(self, tool: str, arguments: Mapping[str, Any]) -> Any:
        key = key_of(tool, arguments)
        self.spend(5 + len(key) // 200)
        if self._is_enforced:
            self._tried.discard(key)
        if (found := self.lookups.get(key)) is None:
            # An entry that is only being tried must not leave the others short.
            if len(self.lookups) - len(self._tried) * self._is_enforced >= MOST_LOOKUPS:
                raise UndecidedError(f"it needs more than {MOST_LOOKUPS} lookups")
            self._tried.update(() if self._is_enforced else [key])
            self.wanted = Wanted(tool, arguments, key)
            raise Interruption
        self.looked_up.add(key)
        return plain(found.value)

    def calls(self, tools: Sequence[str]) -> list[Any]:
        return self.past.transcript.calls(tools) if self.past.transcript else super().calls(tools)

    @property
    def user_messages(self) -> list[str]:
        return self.past.transcript.user_messages if self.past.transcript else super().user_messages

    def trusted(self, value: Any) -> bool:
        values = [to_decimal(each) if type(each) is Fraction else each for each in scalars(value)]
        self.spend(len(values))
        if lacking := values and self._trust.lacking(values):
            self.untrusted.setdefault(self._entry_name, {}).update(dict.fromkeys(lacking))
        return self._is_lenient or not lacking

    @cached_property
    def _trust(self) -> "Trust":
        from toolcrib.policy.trust.checking import Trust

        return Trust(self.call, self._read_store, self.spend)

    def _read_store(self, read: Callable[..., Any], *arguments: Any) -> Any:
        if not self.is_hurried:
            return read(self._database, *arguments)
        if not self._database.has_locks:
            with suppress(StoreError):
                return run_briefly(read, self._database, *arguments)
        raise Interruption

    def _find_earlier(self, entry: Compiled[Entry]) -> Reason | None:
        """Set `earlier`, or say why there is none."""
        read = self.past.reads[entry.name]
        found = read.entry if isinstance(read, Read) else None
        is_needed = entry.condition is not None and "earlier" in entry.condition.facts
        if isinstance(read, Read) and entry.entry.enforce:
            self.reads.setdefault(id(read), (entry, read))
        if found is None or (is_needed and not found.arguments):
            self._rely(entry)  # If people let the call run all the same, it uses up others' reads.
            missing = read if isinstance(read, Missing) else Missing.OUTDATED if found else Missing.NEVER_MADE
            return after.why_missing(self.call, entry, missing)
        if is_needed:
            if found.call_id not in self._contents:
                masks = self.call.coverage.masks
                self._contents[found.call_id] = stored_values.contents(
                    found.arguments, found.result, found.decimals, masks
                )
            self.earlier = Earlier(*self._contents[found.call_id], lambda: self._rely(entry))
        return None

    def _rely(self, entry: Compiled[Entry]) -> None:
        """A handler may call as someone of another tenant, on what its own conversation has read."""
        call = self.call
        for tenant in {call.scope.owner.tenant, call.caller.tenant} if entry.may_rely else ():
            self.things.update(filter(None, [after.thing_of(call, entry.same, tenant)]))
