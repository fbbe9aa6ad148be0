"""A policy's tests: conversations whose calls say what they `expect`."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolcrib.base.calls import Status
from toolcrib.base.errors import ToolcribError
from toolcrib.base.serialization import to_text
from toolcrib.engine.runtime import Runtime
from toolcrib.review.conversation_files import calls_in_file
from toolcrib.review.explaining import entries_of, entry_lines
from toolcrib.review.past_calls import ALLOWED, HELD, REFUSED, PastCall
from toolcrib.review.replay import Judged, Replay


@dataclass(slots=True)
class PolicyReport:
    """What a policy's tests found. As text, it is what `toolcrib policy test` prints."""

    checked: int = 0
    """How many calls had an `expect`."""
    differences: list[dict[str, Any]] = field(default_factory=list)
    """Each call that did not get it, with `file`, `id`, `tool`, `expected`, `got` and `why`."""
    undecided: list[str] = field(default_factory=list)
    """The calls that were stopped as expected, but by no condition that was false."""
    unexercised: list[str] = field(default_factory=list)
    """The entries that refused, held or waived none of those calls."""

    def __str__(self) -> str:
        lines = []
        for each in self.differences:
            lines.append(
                "{file} {id}: {tool} {arguments}\n  expected {expected}, got {got}. {why}".format_map(
                    each
                ).strip()
            )
            lines += [f"  {line}" for entry in each["entries"] for line in entry_lines(entry)]
        lines.append(f"{self.checked - len(self.differences)} of {self.checked} calls were as expected.")
        if self.undecided:
            some = ", ".join(self.undecided[:10]) + ", …" * (len(self.undecided) > 10)
            lines.append(f"Stopped only because a condition could not be decided: {some}.")
        if self.unexercised:
            lines.append(f"No case exercised: {', '.join(self.unexercised)}.")
        return "\n".join(lines)


def run_tests(runtime: Runtime, files: Iterable[Path], error_prefix: str | None) -> PolicyReport:
    """A file's conversations follow one another, and each file starts afresh."""
    report, exercised = PolicyReport(), set()
    for file in files:
        before = report.checked
        with closing(Replay(runtime)) as replay:
            for call in calls_in_file(file, error_prefix, is_test=True):
                judged = replay.judge(call)
                if call.expect:
                    exercised |= _compare(report, runtime, file, call, judged)
        if report.checked == before:
            raise ToolcribError(f'{file} tests nothing. Give its calls a status such as "expect": "denied".')
    report.unexercised = [each.name for each in runtime.policy.entries if each.name not in exercised]
    return report


def _compare(report: PolicyReport, runtime: Runtime, file: Path, call: PastCall, judged: Judged) -> set[str]:
    """Gives the entries that the call has exercised."""
    ran = Status.OK if call.status in (*REFUSED, Status.PENDING) else call.status
    got = {ALLOWED: ran, HELD: Status.PENDING}.get(judged.outcome, judged.outcome)
    judgement, report.checked = judged.judgement, report.checked + 1
    in_doubt = {name for name, answer in judgement.answers.items() if answer.error} if judgement else set()
    stopping = {each.entry for each in judged.findings if each.enforced}
    if got != call.expect:
        entries = (
            entries_of(judgement.explanation, judgement.verdicts, runtime.policy.text) if judgement else []
        )
        refusal = judgement and judgement.refusal
        report.differences.append(
            {"file": str(file), "id": call.id, "tool": call.tool}
            | {"arguments": call.arguments if isinstance(call.arguments, str) else to_text(call.arguments)}
            | {"expected": call.expect, "got": got, "why": str(refusal[1]) if refusal else judged.why}
            | {"entries": [each for each in entries if each["effect"]] or entries}
        )
    elif stopping and stopping <= in_doubt:
        report.undecided.append(call.id)
    return {each.entry for each in judged.findings} - in_doubt
