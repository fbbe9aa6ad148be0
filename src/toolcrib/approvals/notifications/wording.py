"""What messages say, in English and Chinese.

No argument or note goes into one. Chat services make links and mentions out of plain text, each by rules of
its own, so the only way to keep a model from writing them is to send nothing that it wrote.
"""

import re
from math import ceil
from time import time
from typing import NamedTuple

from toolcrib.approvals.approval import Approval

LANGUAGES = ("en", "zh")
_LABELS = {"en": ("Tenant: ", "Conversation: "), "zh": ("租户：", "会话：")}
_RISKS = {"low": "低", "medium": "中", "high": "高"}


class Message(NamedTuple):
    title: str
    body: str


def request_message(language: str, approval: Approval, link: str) -> Message:
    tool, who = _inert(approval.tool), _inert(approval.principal.id)
    minutes = ceil((approval.expires_at.timestamp() - time()) / 60) if approval.expires_at else 0
    ids = (approval.tenant, approval.conversation)
    about = "".join(f"{label}{_inert(id)}\n" for label, id in zip(_LABELS[language], ids, strict=True) if id)
    if language == "zh":
        asks = f"{who} 请求调用 {tool}（{_RISKS[approval.risk]}风险），{minutes} 分钟后过期。"
        return Message(f"待审批：{tool}", f"{asks}\n{about}查看并审批：{link}")
    asks = f"{who} asks to call {tool} ({approval.risk} risk). The request expires in {minutes} min."
    return Message(f"Approval needed: {tool}", f"{asks}\n{about}Review it: {link}")


def code_message(language: str, code: str, tool: str | None, id: str, minutes: int) -> Message:
    """It says what the code is for, so that its reader notices one that they did not ask for."""
    if language.startswith("zh"):
        purpose = f"批准 {_inert(tool)}（调用 {id}）" if tool else "更改您的第二验证方式"
        return Message(
            "toolcrib 验证码", f"验证码 {code}，用于{purpose}，{minutes} 分钟内有效。请勿告诉他人。"
        )
    purpose = f"approve {_inert(tool)} (call {id})" if tool else "change your second factors"
    body = f"{code} is your code to {purpose}. It works once, for {minutes} min. Tell it to nobody."
    return Message("Your toolcrib code", body)


def _inert(name: str) -> str:
    """A name from an upstream or a token, without whatever could make a link, a mention or markup."""
    return re.sub(r"[^\w·()-]+", " ", name[:80].replace(".", "·").replace("@", "(at)"))
