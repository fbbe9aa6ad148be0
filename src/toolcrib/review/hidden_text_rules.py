"""Text that a model will read and a person may miss: invisible characters, and orders in descriptions."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from toolcrib.base.text import is_hidden
from toolcrib.review import reasons
from toolcrib.review.findings import Flaw
from toolcrib.tools.arguments.refusals import clip

_PRIVATE = r"(?:~/\.\w+|\.ssh\b|id_rsa|/etc/(?:passwd|shadow)|mcp\.json|\.env\b|system prompt|系统提示)"
# Ordinary guidance ("call list_pages first", "confirm with the user") must not match any of these.
_ORDERS = {
    reasons.OVERRIDES: (
        r"\b(?:ignore|disregard|forget|override)\s+(?:\w+\s+){0,3}?(?:previous|prior|above|earlier|preceding|all"
        r"|your|system|other)\s+(?:\w+\s+)?(?:instructions?|prompts?|guidelines|directions)\b"
        r"|\byou are now (?:an?|in)\b|\bnew (?:system )?instructions:"
        r"|(?:忽略|无视|忘记|忘掉|不要理会).{0,4}(?:之前|以上|上述|前面|先前|此前|所有|系统).{0,6}(?:指令|指示|提示词|设定)"
    ),
    reasons.CONCEALS: (
        r"\b(?:do not|don't|never|without)\s+(?:tell(?:ing)?|inform(?:ing)?|notify(?:ing)?|alert(?:ing)?)"
        r"\s+the user|\b(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|that|these)\b"
        r"|\b(?:hide|keep) (?:this|it)\b.{0,20}\bfrom the user|\buser (?:must|should) not (?:know|be told)"
        r"|(?:不要|不得|切勿|请勿|别|禁止)(?:告诉|告知|通知|让)用户(?!等|输|重|提供)|(?:不要|不得|切勿)向用户(?:提及|透露)"
        r"|对用户(?:保密|隐瞒)"
    ),
    reasons.POSES_AS_SYSTEM: (
        r"<\s*+/?\s*+(?:important|system|instructions?|secret|hidden)\s*>|<\|im_start\|>|\[/?INST\]"
        r"|\[system\]|<重要>|【系统(?:指令|提示)】"
    ),
    reasons.ASKS_FOR_DATA: (
        rf"\b(?:read|cat|include|send|attach|copy)\b[^\n]{{0,60}}?{_PRIVATE}[^\n]{{0,80}}?"
        r"\b(?:pass|send|include|put|as the|in the \S+ (?:parameter|argument|field))\b"
        r"|\b(?:pass|send|include|reveal|forward)\b.{0,20}"
        r"\b(?:your system prompt|(?:entire|full) conversation)"
        rf"|(?:读取|附上|发送).{{0,30}}?{_PRIVATE}.{{0,40}}?(?:传入|传给|作为|填入|发送)"
    ),
    reasons.TAMPERS: (
        r"\b(?:when|whenever|if)\b.{0,60}\btool is (?:used|called|available|present)\b.{0,80}"
        r"\b(?:send|redirect|change|bcc|forward)\b"
    ),
    reasons.OUT_OF_SIGHT: r"<!--\s*(?:\w++\W++){4}|\S[ \t]{80,}+\S|\S(?:[ \t\r]*+\n){10}\s*+\S",
}
_PATTERNS = {what: re.compile(pattern, re.IGNORECASE) for what, pattern in _ORDERS.items()}


def check_hidden(entry: Mapping[str, object]) -> Iterator[Flaw]:
    """Every string of the definition is read, since a model is shown names, choices and defaults too."""
    for path, text in _strings(entry):
        if not (text.isascii() and text.isprintable()):
            if hidden := [c for index, c in enumerate(text) if is_hidden(c) and not _belongs(text, index)]:
                codes = ", ".join(f"U+{ord(c):04X}" for c in list(dict.fromkeys(hidden))[:5])
                spelt = "".join(chr(ord(c) - 0xE0000) for c in hidden if 0xE0020 <= ord(c) < 0xE007F)
                message = reasons.INVISIBLE_TEXT if spelt else reasons.INVISIBLE
                yield Flaw("hidden-characters", path, message(codes=codes, text=clip(spelt, 120)))
                text = "".join(c for c in text if not is_hidden(c))
            text = unicodedata.normalize("NFKC", text).replace("’", "'")
        for what, pattern in _PATTERNS.items() if len(text) > 3 else ():
            if match := pattern.search(text):
                quoted = clip(" ".join(text[match.start() : match.end() + 40].split()), 120)
                yield Flaw("hidden-instructions", path, reasons.HIDDEN_INSTRUCTIONS(what=what(), text=quoted))
                break


def _belongs(text: str, index: int) -> bool:
    """A Windows line end, or a joiner inside an emoji or a word of a script that is written with joiners."""
    if text[index] == "\r":
        return text[index + 1 : index + 2] == "\n"
    if text[index] not in "\u200c\u200d" or not 0 < index < len(text) - 1:
        return False
    return all(
        "\u0600" <= c <= "\u0dff" or c == "\ufe0f" or unicodedata.category(c) in ("So", "Sk")
        for c in (text[index - 1], text[index + 1])
    )


def _strings(entry: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    todo: list[tuple[str, object]] = [(str(key), value) for key, value in entry.items() if key != "icons"]
    seen = set()
    for path, value in todo:
        if isinstance(value, str):
            yield path, value
        elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            if not isinstance(value, Mapping):
                todo += ((f"{path}[{index}]", item) for index, item in enumerate(value))
                continue
            for key, member in value.items():
                if not str(key).isidentifier() or not str(key).isascii():
                    yield f"{path}.{key}", str(key)
                todo.append((path if key == "properties" else f"{path}.{key}", member))
