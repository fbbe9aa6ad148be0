"""What a server may leave in a reply's text when it does not know the model's own markup."""

import re
from collections.abc import Collection

from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import InvalidArguments

# How Qwen, Llama, Mistral, DeepSeek, Kimi, Gemma, gpt-oss and Claude open a call.
_MARKER = re.compile(
    r"<[|｜]?(?:[a-z]+:)?(?:tool[_▁]call|function[_=]|function>|invoke |python_tag|DSML｜)"
    r"|\[TOOL_CALLS\]|```tool_code|\bto=functions\.|✿FUNCTION✿"
)
_WORD = re.compile(r"[^\s<>\[\]{}()\"'`=:|｜,]+")
_NAME_WITHIN_CHARS = 200
_MOST_MARKERS = 100
_JSON_CALL = re.compile(r'"name"\s*+:\s*+"([^"]++)"\s*+,\s*+"(?:arguments|parameters)"\s*+:')
_REACT_CALL = re.compile(r"^Action: *+(\S++)\s++Action Input:", re.MULTILINE)
_BARE_CALL = re.compile(r"\[?([\w.-]++)(?:\((?:\w++=.*|\{.*\})?\)|\s*+\{.*\})\]?", re.DOTALL)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = {"arguments", "args", "parameters", "input", "action_input"}
_DEEPEST = 100


def without_thinking(reply: str) -> str:
    reply = reply.strip()
    if reply.startswith("<think>"):
        return reply.partition("</think>")[2].strip()
    # Some chat templates open the tag in the prompt, so the reply has only its end.
    thought, end, answer = reply.partition("\n</think>")
    return answer.strip() if end and "<think>" not in thought else reply


def holds_call(reply: str, names: Collection[str]) -> bool:
    """Whether the model wrote a call out in place of making it. Prose about the markup is not one."""
    reply = without_thinking(reply) or reply
    if _MARKER.match(reply):
        return True
    named = _JSON_CALL.findall(reply) + _REACT_CALL.findall(reply) + _called_in_json(reply)
    if whole := _BARE_CALL.fullmatch(reply):
        named.append(whole[1])
    for _, marker in zip(range(_MOST_MARKERS), _MARKER.finditer(reply), strict=False):
        named += _WORD.findall(reply, marker.end(), marker.end() + _NAME_WITHIN_CHARS)
    return any(name.removeprefix("functions.") in names for name in named)


def _called_in_json(reply: str) -> list[str]:
    """The names in a reply that is only JSON calls, whatever their keys' order and quotes."""
    if not reply.startswith(("{", "[", "```")):
        return []
    try:
        data = parse(encode(reply), _DEEPEST)[0]
    except InvalidArguments:
        return []
    return [
        call[key]
        for call in (data if isinstance(data, list) else [data])
        # With a description it is a definition, which the user may have asked for.
        if isinstance(call, dict) and call.keys() & _ARGUMENT_KEYS and "description" not in call
        for key in _NAME_KEYS
        if isinstance(call.get(key), str)
    ]
