"""Tells which unknown keys of a definition read like a guard, and which option does that job.

Passing over such a key would leave a tool less guarded than it looks.
"""

import re
from collections.abc import Mapping
from typing import Any

# Matched against a key's words, in lower case and joined by spaces. A stem that is also part of an
# innocent word (author, preview, asterisk) must stand alone.
_GUARDS = {
    "rate_limit": r"""
        rate\ ?limit | throttl | quota\b | cool\ ?down | \b(rpm|rps|qps|qpm)\b | (max|limit)\ (calls|uses)
        | (calls|requests|limit|max)\ per\ (sec|min|hour|day|user) | (call|usage|daily|hourly)\ limit
        | 限流 | 限速 | 限频 | 频率 | 频次 | 配额 | 次数限制
    """,
    "timeout_seconds": r"time\ ?out | time\ limit | deadline | max\ (duration|run\ ?time) | 超时 | 时限",
    "risk": r"""
        ap+rov | confirm | consent | sign\ ?off | \brisk | danger | destruct | irreversib | unsafe | hazard
        | consequential | side\ ?effect | \bmutat | \bhitl\b | in\ ?(the\ ?)?loop | oversight | supervis
        | \breview(ers?)?\b | (four|4)\ eyes | (two|2)\ (person|man)\b | dual\ control | maker\ checker
        | \b(requires?|needs?|ask)\ (an?\ )?(human|user|manual) | human\ (required|input|check|gate|verif)
        | \b(always|must)\ ask\b | \bask\ (first|before) | \binterrupt\b | \bguard(s|ed|rails?)?\b
        | \bgated?\b | \bcritical | \bsafety\b | ^polic(y|ies)$ | \bauto\ (run|execute)\b
        | 审批 | 審批 | 审核 | 審核 | 批准 | 核准 | 复核 | 确认 | 確認 | 人工(?!智能) | 风险 | 風險
        | 危险 | 危險 | 高危 | 破坏 | 不可逆 | 副作用
    """,
    "roles": r"""
        admin(istrator)?s?(only|required)?\b | (\b|requires?|needs?)auth(n|z|required)?\b | \boauth
        | authenticat | authori[sz] | permission | \bperms?\b | \bpermit
        | privileg | restrict | \broles?\b | \bscopes\b | \b(acls?|rbac|abac|sudo|mfa|2fa|totp)\b
        | super\ ?user | \belevated\b | clearance | entitle | \bsecurity\b | \bprotected\b | ^(is\ )?private$
        | \baccess$ | \baccess\ (control|level|policy|list|groups?) | \b(log|sign)\ ?in\b | \blogged\ in
        | (allow|deny|white|black|block)\ ?list | \b(allow|allowed|deny|denied|blocked|forbidden)$
        | \b(allow|allowed|deny|denied|blocked|require[ds]?)\ (user|group|tenant|team|scope|ip|for)s?\b
        | \b(staff|owner|manager|operator|employee|member|user|internal|root|vip)s?\ ?only\b
        | \bonly\ (for|staff|owner|manager|internal) | \b(requires?|needs?)\ root\b | ^(is\ )?internal$
        | 权限 | 權限 | 角色 | 管理员 | 管理員 | 授权 | 授權 | 鉴权 | 认证 | 認證 | 登录 | 仅限 | 僅限
        | 访问控制 | 白名单 | 黑名单
    """,
    "redact": r"""
        redact | secret | \bsensitiv | confidential | \bmask | \b(pii|phi)\b | \bno\ log\b
        | (not|dont|never)\ log\b | \b(hidden|hide|private)\ (fields?|args|arguments|params|parameters)\b
        | 脱敏 | 脫敏 | 敏感 | 保密 | 机密 | 隐私 | 掩码
    """,
}
# These say that no guard is needed, unless their value denies it.
_ASSURANCES = {"readonly": "risk", "safe": "risk", "只读": "risk", "public": "roles", "visibility": "roles"}
_SECTIONS = frozenset(
    {"options", "config", "settings", "metadata", "extra", "extras", "flags", "配置", "选项"}
)
_DEEPEST = 4
_MCP_HINTS = frozenset({"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"})


def find_guard(key: str, value: Any) -> tuple[str, str] | None:
    """The key that reads like a guard, which may be one in a section of settings, and the real option."""
    if key.lower() in _SECTIONS and (inner := find_guard_in(key, value)):
        return inner
    return (key, option) if (option := _option_for(key, value)) else None


def find_guard_in(path: str, section: Any) -> tuple[str, str] | None:
    """As `find_guard`, among the keys of a mapping, at any depth."""
    for name, item in section.items() if isinstance(section, Mapping) else ():
        if item is None or name in _MCP_HINTS or is_note(str(name)):
            continue
        if option := _option_for(str(name), item):
            return f"{path}.{name}", option
        if path.count(".") < _DEEPEST and (inner := find_guard_in(f"{path}.{name}", item)):
            return inner
    return None


def is_note(key: str) -> bool:
    """Whether a key is marked as its author's own."""
    return key.startswith(("x-", "_", "$"))


def _option_for(key: str, value: Any) -> str | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", key[:100])
    words = " ".join(re.findall(r"[^\W_]+", spaced)).lower()
    if option := _ASSURANCES.get(words.removeprefix("is ").removesuffix(" hint").replace(" ", "")):
        return None if value is True or value == "public" else option
    return next((option for option, stems in _GUARDS.items() if re.search(stems, words, re.VERBOSE)), None)
