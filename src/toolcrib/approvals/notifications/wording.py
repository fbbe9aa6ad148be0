"""What messages say, in English and Chinese.

No argument or note goes into one. Chat services make links and mentions out of plain text, each by rules of
its own, so the only way to keep a model from writing them is to send nothing that it wrote.
"""

import re
from math import ceil
from time import time
from typing import NamedTuple

from toolcrib.approvals.approval import Approval
from toolcrib.base.messages import Phrase

_NEEDED = Phrase("Approval needed: {tool}", "待审批：{tool}")
_REQUEST = Phrase(
    "{who} asks to call {tool} ({risk} risk). The request expires in {minutes} min.\n{ids}Review it: {link}",
    "{who} 请求调用 {tool}（{risk}风险），{minutes} 分钟后过期。\n{ids}查看并审批：{link}",
)
_TENANT = Phrase("Tenant: {id}\n", "租户：{id}\n")
_CONVERSATION = Phrase("Conversation: {id}\n", "会话：{id}\n")
_RISKS = {"low": Phrase("low", "低"), "medium": Phrase("medium", "中"), "high": Phrase("high", "高")}
_YOUR_CODE = Phrase("Your toolcrib code", "toolcrib 验证码")
_CODE = Phrase(
    "{code} is your code to {purpose}. It works once, for {minutes} min. Tell it to nobody.",
    "验证码 {code}，用于{purpose}，{minutes} 分钟内有效。请勿告诉他人。",
)
_TO_APPROVE = Phrase("approve {tool} (call {id})", "批准 {tool}（调用 {id}）")
_TO_CHANGE = Phrase("change your second factors", "更改您的第二验证方式")


class Message(NamedTuple):
    title: str
    body: str


def request_message(language: str, approval: Approval, link: str) -> Message:
    tool, who = _inert(approval.tool), _inert(approval.principal.id)
    minutes = ceil((approval.expires_at.timestamp() - time()) / 60) if approval.expires_at else 0
    about = ((_TENANT, approval.tenant), (_CONVERSATION, approval.conversation))
    ids, risk = "".join(line(language, id=_inert(id)) for line, id in about if id), _RISKS[approval.risk]
    body = _REQUEST(language, who=who, tool=tool, risk=risk(language), minutes=minutes, ids=ids, link=link)
    return Message(_NEEDED(language, tool=tool), body)


def code_message(language: str, code: str, tool: str | None, id: str, minutes: int) -> Message:
    """It says what the code is for, so that its reader notices one that they did not ask for."""
    purpose = _TO_APPROVE(language, tool=_inert(tool), id=id) if tool else _TO_CHANGE(language)
    return Message(_YOUR_CODE(language), _CODE(language, code=code, purpose=purpose, minutes=minutes))


def _inert(name: str) -> str:
    """A name from an upstream or a token, without whatever could make a link, a mention or markup."""
    return re.sub(r"[^\w·()-]+", " ", name[:80].replace(".", "·").replace("@", "(at)"))
