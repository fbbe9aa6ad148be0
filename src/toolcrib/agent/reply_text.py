"""What a server may leave in a reply's text when it does not know the model's own markup."""

import re
from collections.abc import Collection

# How Qwen, Llama, Mistral, DeepSeek, Kimi, Gemma, gpt-oss and Claude open a call.
_MARKER = re.compile(
    r"<[|｜]?(?:[a-z]+:)?(?:tool[_▁]call|function[_=]|function>|invoke |python_tag|DSML｜)"
    r"|\[TOOL_CALLS\]|```tool_code|\bto=functions\."
)
_WORD = re.compile(r"[^\s<>\[\]{}()\"'`=:|｜,]+")
_NAME_WITHIN_CHARS = 200
_MOST_MARKERS = 100
_JSON_CALL = re.compile(r'"name"\s*+:\s*+"([^"]++)"\s*+,\s*+"(?:arguments|parameters)"\s*+:')
_PYTHON_CALL = re.compile(r"\[?([\w.-]++)\((?:\w++=.*)?\)\]?", re.DOTALL)


def without_thinking(reply: str) -> str:
    reply = reply.strip()
    return reply.partition("</think>")[2].strip() if reply.startswith("<think>") else reply


def holds_call(reply: str, names: Collection[str]) -> bool:
    """Whether the model wrote a call out in place of making it. Prose about the markup is not one."""
    reply = without_thinking(reply) or reply
    if _MARKER.match(reply):
        return True
    named = _JSON_CALL.findall(reply)
    if whole := _PYTHON_CALL.fullmatch(reply):
        named.append(whole[1])
    for _, marker in zip(range(_MOST_MARKERS), _MARKER.finditer(reply), strict=False):
        named += _WORD.findall(reply, marker.end(), marker.end() + _NAME_WITHIN_CHARS)
    return any(name.removeprefix("functions.") in names for name in named)
