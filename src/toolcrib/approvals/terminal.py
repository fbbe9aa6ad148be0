"""An approver that asks at the terminal."""

import json
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from toolcrib.approvals.approval import Approval
from toolcrib.base import clock
from toolcrib.base.messages import LANGUAGES, Reason, render
from toolcrib.base.text import visible
from toolcrib.store.log.records import Verdict

NAMING = ("argument", "condition", "entry", "field", "function", "label", "tool")
"""The values of a reason that are set as code."""
_terminal = threading.Lock()  # Parallel calls ask in turn, so that an answer cannot reach the wrong one.


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def terminal_approver(approval: Approval) -> bool | None:
    """An `approver=` that shows the request on standard error, and asks for a yes on standard input.

    Any other answer rejects. With no terminal, or at the end of input, the call stays pending.
    """
    if not has_terminal():
        return None
    with _terminal:
        print(f"\n{describe(approval)}\nApprove? 批准吗？ [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
    return answer.strip().lower() in ("y", "yes", "ｙ", "是", "同意", "批准") if answer else None


def describe_verdicts(verdicts: Iterable[Verdict]) -> str:
    return ", ".join(f"{'' if v.enforced else 'would be '}{v.effect} by {v.entry}" for v in verdicts)


def describe_why(why: Sequence[Reason], languages: Sequence[str] = LANGUAGES) -> list[str]:
    """By default in each language. A value is quoted if it could pass for our words."""

    def show(name: str, value: Any) -> str:
        if name == "at":
            at = datetime.fromisoformat(value).astimezone()
            return (
                f"{at:%H:%M}" if at.date() == clock.moment().astimezone().date() else f"{at:%Y-%m-%d %H:%M}"
            )
        if name in NAMING:
            return f"`{str(value).replace('`', '')}`".replace("\n", " ")
        is_plain = name != "value" or re.fullmatch(r'[^\s"`，。]+', str(value))
        return str(value) if is_plain else json.dumps(value, ensure_ascii=False)

    return [render(each, language, show) for language in languages for each in why]


def describe(approval: Approval) -> str:
    """The request in plain lines. What the model wrote cannot move the cursor or pose as a line of ours."""

    def show(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    about = f"version {approval.version}, {approval.risk} risk"
    lines = [f"{approval.principal.id} asks to call {approval.tool} ({about})"]
    lines += [f"Tenant: {approval.tenant}"] if approval.tenant else []
    lines += [f"Conversation: {approval.conversation}"] if approval.conversation else []
    lines += [f"Policy: {describe_verdicts(approval.policy)}"] if approval.policy else []
    lines += [f"Editable: {', '.join(approval.editable)}"] if approval.editable else []
    lines += [f"Revision: {approval.revision}"] if approval.revision else []
    lines += [f"  {show(name)[1:-1]}: {show(value)}" for name, value in approval.arguments.items()]
    lines += [f"  | {line}" for line in approval.note.splitlines()]
    lines += describe_why(approval.why)
    return "\n".join(visible(line.replace("\n", "\\n")) for line in lines)
