"""What a call's record keeps of how its entries were decided, for operators."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from toolcrib.base.messages import Reason
from toolcrib.base.serialization import dump_json
from toolcrib.policy.after import Read
from toolcrib.policy.cel.arithmetic import to_decimal
from toolcrib.policy.cel.frame import Part
from toolcrib.policy.cel.values import NUMBERS, Maybe, OpenList, UndecidedError, plain
from toolcrib.policy.evaluation import Answer, Evaluation, Interruption
from toolcrib.policy.lookups import key_of
from toolcrib.policy.shell.frame import ShellFrame
from toolcrib.tools.arguments.secrets import REDACTED

_CHARS, _ITEMS = 200, 6


def explanation(evaluation: Evaluation) -> str:
    """JSON. Each entry has its `answer`, or its `cause` for having none, unless it was not asked."""
    call, past, entries = evaluation.call, evaluation.past, {}
    has_secrets = call.scrub or any(each.shown is not each.value for each in evaluation.lookups.values())
    masked = _Masked(evaluation) if has_secrets else None
    for entry in call.coverage.entries:
        shown: dict[str, Any] = {} if past.has_seen(entry) else {"unseen": entry.seen}
        if answer := evaluation.answers.get(entry.name):
            if isinstance(answer.value, Reason):
                shown["cause"] = answer.cause
            else:
                is_shown = type(answer.value) is bool or not masked
                shown["answer"] = _brief(answer.value, None) if is_shown else REDACTED
            shown["deciding"] = answer.deciding
            shown["read"] = {
                part.text: _brief(masked.value_of(part, answer) if masked else value, call.scrub)
                for part, value in answer.read.items()
            }
            if entry.after and isinstance(read := past.reads[entry.name], Read) and read.entry:
                shown["earlier"] = read.entry.call_id
        entries[entry.name] = shown
    return dump_json(
        {"entries": entries, "lookups": [each.id for each in evaluation.lookups.values() if each.id]}
    )


class _Masked(ShellFrame):
    """Works values out again from what is on record, since one made from a secret would give it away."""

    def __init__(self, evaluation: Evaluation) -> None:
        call = evaluation.call
        args, caller = call.masked() if call.scrub else call.args, call.masked_caller or call.caller
        super().__init__(evaluation.definitions, args, caller, evaluation.tool, evaluation.now)
        self._evaluation = evaluation

    def value_of(self, part: Part, answer: Answer) -> Any:
        self.earlier = answer.earlier
        try:
            return part.program(self) if part.program else REDACTED
        except (UndecidedError, Interruption):
            return REDACTED

    def run_out(self) -> None:
        raise Interruption

    def lookup(self, tool: str, arguments: Mapping[str, Any]) -> Any:
        found = self._evaluation.lookups.get(key_of(tool, arguments))
        return plain(found.shown) if found else super().lookup(tool, arguments)

    def calls(self, tools: Sequence[str]) -> list[Any]:
        return self._evaluation.calls(tools)

    @property
    def user_messages(self) -> list[str]:
        return self._evaluation.user_messages


def _brief(value: Any, scrub: Callable[[str], str] | None, depth: int = 2) -> Any:
    """As JSON data of a bounded size."""
    try:
        kind = type(value := plain(value.value if type(value) is Maybe else value))
    except UndecidedError as error:
        return f"[{error}]"
    if kind is bool or value is None or (kind in (int, float) and abs(value) < 2**63):
        return value
    if kind in NUMBERS and to_decimal(double := float(value := to_decimal(value))) == value:
        return double
    if isinstance(value, dict | list):
        value = list(iter(value)) if kind is OpenList else value
        most = _ITEMS if depth else 0
        more = [f"… {len(value) - most} more"] * (len(value) > most)
        if isinstance(value, list):
            return [_brief(each, scrub, depth - 1) for each in value[:most]] + more
        keys = {key: str(_brief(key, scrub)) for key in islice(value, most)}
        shown = {text: _brief(value[key], scrub, depth - 1) for key, text in keys.items()}
        return shown | dict.fromkeys(more)
    return clipped(scrub(str(value)) if scrub else str(value))


def clipped(text: str) -> str:
    return text if len(text) <= _CHARS else f"{text[:_CHARS]}…"
