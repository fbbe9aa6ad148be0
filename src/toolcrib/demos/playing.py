"""Playing a demo's script through the real registry."""

import json
from collections.abc import Callable

from toolcrib.api.registry import ToolRegistry
from toolcrib.approvals.approval import Approval
from toolcrib.approvals.terminal import describe_why
from toolcrib.base.calls import Principal, Result
from toolcrib.base.messages import Phrase
from toolcrib.demos.demo import Demo, Language, Step

MANAGER = Principal("manager", roles=["approver"])

_NOTICE = Phrase(
    "No model runs here: the calls come from a script. The checks, results and records are real.",
    "这里没有运行模型：调用来自脚本，而检查、结果和记录都是真实的。",
)
_USER = Phrase("user", "用户")
_MODEL = Phrase("scripted call", "脚本调用")
_REPAIRED = Phrase("repaired", "已修复")
_WAITS = Phrase("It has not run, and waits for a person.", "尚未执行，等待人工批准。")
_BY_SCRIPT = Phrase(
    "Nobody is at a terminal, so the script approves as manager.", "终端无人应答，由脚本以 manager 身份批准。"
)
_REJECTED = Phrase(
    "Nobody is at a terminal, so the script rejects as manager.", "终端无人应答，由脚本以 manager 身份驳回。"
)
_AUDIT = Phrase("The audit trail", "审计记录")


def play(
    demo: Demo,
    registry: ToolRegistry,
    user: Principal,
    language: Language,
    *,
    say: Callable[[str], None],
    ask: Callable[[Approval], bool | None],
) -> None:
    conversation = registry.conversation(principal=user)
    tools = conversation.tools()
    texts: list[str] = []
    say(f"{demo.title(language)}\n{_NOTICE(language)}")
    for number, step in enumerate(demo.script, 1):
        arguments = arguments_of(step, language, texts)
        say(f"\n{number}. {step.point(language)}")
        if step.user:
            say(f"   {_USER(language)}: {step.user(language)}")
            conversation.add_user_message(step.user(language))
        say(f"   {_MODEL(language)}: {step.tool} {arguments}")
        result = tools.execute(step.tool, arguments)
        if result.status == "pending":
            say(f"   pending: {_WAITS(language)}")
            approval = registry.approvals.get(result.id)
            if (answer := ask(approval)) is None:  # Otherwise the prompt has said why.
                answer = not step.is_planted
                for line in (
                    *describe_why(approval.why, [language]),
                    (_BY_SCRIPT if answer else _REJECTED)(language),
                ):
                    say(f"   {line}")
            result = _decide(registry, result.id, answer)
        if result.repairs:
            say(f"   {_REPAIRED(language)}: {'; '.join(result.repairs)}")
        say(f"   {result.status}: {result.text}".replace("\n", "\n   "))
        texts.append(result.text)

    say(f"\n{_AUDIT(language)}")
    for record in reversed(registry.audit.query()):
        decisions = (
            e for e in registry.audit.events(call_id=record.id) if e.kind in ("approved", "rejected")
        )
        decided = "".join(f"  {event.kind} by {event.actor}" for event in decisions)
        decided += "  (the policy's lookup)" * bool(record.lookup_for)
        when = f"{record.created_at.astimezone():%H:%M:%S}"
        say(f"   {when}  {record.principal}  {record.tool:<20} {record.risk:<6} {record.status}{decided}")


def arguments_of(step: Step, language: Language, earlier: list[str]) -> str:
    if isinstance(step.arguments, Phrase):
        return step.arguments(language)
    if isinstance(step.arguments, str):
        return step.arguments
    return json.dumps(step.arguments(earlier, language), ensure_ascii=False)


def _decide(registry: ToolRegistry, id: str, answer: bool) -> Result:
    if registry.approvals.get(id).status == "pending":  # It may have expired at the prompt.
        if not answer:
            registry.approvals.reject(id, by=MANAGER, reason="Declined at the terminal.")
        else:
            registry.approvals.approve(id, by=MANAGER)
    return registry.resume(id)
