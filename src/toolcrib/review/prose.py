"""Constraints that a description states in words, in English or Chinese."""

import re

_OPEN_ENDED = re.compile(
    r"e\.g\b|\b(?:etc|such as|examples?|for instance|like|includ\w+|other|custom|any|common|typically)\b"
    r"|\.\.\.|…|例如|比如|譬如|示例|如(?!下|果)|等(?!级|待|于)|其他|其它|包括|任意|自定义",
    re.IGNORECASE,
)
_LEAD = re.compile(
    r"(?:\b(?:one of|either|must be|can be|(?:allowed|valid|possible|accepted|supported|available) "
    r"(?:values|options|choices)(?: are)?|(?:options|choices|values)(?: are|(?=:)))\b"
    r"|可选值|可选项|可选|取值范围|取值|选项|枚举值?|只能是|必须是|只能为|可以是|仅支持|支持|分为)[为有是]?\s*[:：]?"
    r"|:(?![A-Za-z0-9])|(?<![A-Za-z0-9]):|[：(（,，]",  # Not the colon of "HH:MM".
    re.IGNORECASE,
)
_CATEGORY = re.compile(
    r"(?:\b(?:units?|type|kind|mode|format|order|status|state|level|direction|priority|method)\b"
    r"|单位|类型|模式|方式|格式|顺序|状态|级别|等级|方向|优先级)[^.,，。]*$",
    re.IGNORECASE,
)
_CHOICE = r"""(?:['"`“‘「][^'"`“”‘’「」\n]{1,30}['"`”’」]|[\w+#-]{1,30})"""
_GLOSS = r"(?:\s?[(（][^()（）]{1,40}[)）])?"
_JOINT = re.compile(r"\s*(?:[,，、]\s*(?:or |and |或者?)?|[/|]|\bor\b|\band\b|或者?)\s*")
_QUOTED = re.compile(r"""(?<!\w)(['"`])([\w-]{1,30})\1(?!\w)|[“‘「]([\w-]{1,30})[”’」]""")
# What follows these is about one case, or names other tools and parameters.
_ASIDE = re.compile(r"\b(?:if|when)\b|\b(?:from|by|with|via|for|see|call)\s*$|如果|若|当", re.IGNORECASE)
_BULLET = re.compile(r"""^\s*(?:[-*•]|\d+\.)\s*['"`]?([\w-]+)['"`]?\s*(?:[-–:：]|$)""", re.MULTILINE)
_CODE = re.compile(r"(?<![\w.])(\d{1,2})\s*(?:=|[:：-](?!\s*\d)|表示|代表|为|for\b|means\b)")

_NUMBER = r"`?(-?\d[\d,]{0,20}(?:\.\d+)?)`?(?![\d.,]*\s*(?:[KMG]i?B|%|万|千))"
_RANGES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:between|from|range(?: of| is)?:?)\s+{_NUMBER}\s*(?:and|to|-)\s*{_NUMBER}",
        rf"[(（]\s*{_NUMBER}\s*(?:[-–~～]|to|到|至)\s*{_NUMBER}\s*[)）]",
        rf"(?:范围|取值|介于|[,，]\s*)[为是在从:：]?\s*{_NUMBER}\s*[-–~～到至和]\s*{_NUMBER}",
    )
]
_MOST = re.compile(
    rf"(?:\b(?:max(?:imum)?\.?(?: is| of| value is)?|at most|up to|no more than|not exceed)"
    rf"|最多|最大值?|最长|至多|不超过|不能超过|不得超过|上限)[为是]?\s*[:：=]?\s*{_NUMBER}\s*(\w*)",
    re.IGNORECASE,
)
_LEAST = re.compile(
    rf"(?:\b(?:min(?:imum)?\.?(?: is| of| value is)?|at least|no less than)"
    rf"|最少|最小值?|至少|不少于|不低于|下限)[为是]?\s*[:：=]?\s*{_NUMBER}\s*(\w*)",
    re.IGNORECASE,
)


def choices_in(text: str, *, numeric: bool) -> list[str]:
    """The values of a list that reads as complete. Examples, and lists with an open end, do not count."""
    if _OPEN_ENDED.search(text):
        return []
    if numeric:
        codes = list(dict.fromkeys(_CODE.findall(text)))
        # Two ends of a scale, or a special value or two, are not a list.
        if len(codes) > 2 and int(max(codes, key=int)) - int(min(codes, key=int)) < len(codes):
            return codes
    elif len(bullets := _BULLET.findall(text)) > 1:
        return bullets
    for lead in _LEAD.finditer(text):
        clause = re.split(r"\.(?:\s|$)|[。;；\n]|[,，]\s*(?:[Dd]efault|默认)", text[lead.end() :][:400])[0]
        clause = re.sub(_GLOSS[:-1], "", clause)
        listed = _JOINT.split(re.split("[)）]", clause)[0].strip().removesuffix("之一"))
        if len(listed) < 2 or not all(re.fullmatch(_CHOICE, item) for item in listed):
            continue
        values = [item.strip("'\"`“”‘’「」") for item in listed]
        # After a bare colon or bracket, plain words are as often kinds of thing: "(user or organization)".
        named = bool(_CATEGORY.search(text[: lead.start()][-40:]))
        sure = len(lead[0].strip()) > 1 or named or (lead[0] in ":：" and len(values) > 2)
        sure = sure or (lead[0] not in ",，" and (values != listed or "/" in clause or "|" in clause))
        if numeric == all(value.isdecimal() for value in values) and sure:
            return values
    for sentence in re.split(r"\.\s|[。\n]", text) if not numeric else ():
        quoted = list(_QUOTED.finditer(sentence))
        last_gap = sentence[quoted[-2].end() : quoted[-1].start()] if len(quoted) > 1 else ""
        rest = sentence[quoted[-1].end() :] if quoted else ""
        lead_in = sentence[: quoted[0].start()] if quoted else ""
        if re.search(r"\bor\b|或", last_gap) and not rest.strip(" .)）") and not _ASIDE.search(lead_in):
            return [match[2] or match[3] for match in quoted]
    return []


def bounds_in(text: str) -> dict[str, tuple[str, str]]:
    """The "min" and "max" that a text states, each as its number and the word after it."""
    for pattern in _RANGES:
        if (match := pattern.search(text)) and not _OPEN_ENDED.search(text[: match.end()]):
            return {"min": (match[1].rstrip(","), ""), "max": (match[2].rstrip(","), "")}
    found = {"min": _LEAST.search(text), "max": _MOST.search(text)}
    return {end: (match[1].rstrip(","), match[2]) for end, match in found.items() if match}


def format_in(text: str) -> str | None:
    """The `format` that a text asks for, if it asks for just one."""
    if re.search(r"\b(?:or|range|relative|accepts)\b|或|范围", text, re.IGNORECASE):
        return None
    if re.search(r"\bfor \w+s,", text, re.IGNORECASE):  # "For dates, ...": one of several kinds of value.
        return None
    if re.search(r"YYYY-MM-DD[T ]HH|ISO[ -]?8601 (?:timestamp|date-?time)|RFC ?3339", text, re.IGNORECASE):
        return "date-time"
    return "date" if re.search(r"YYYY-MM-DD|ISO[ -]?8601 date\b", text, re.IGNORECASE) else None


def has_example(text: str) -> bool:
    return bool(
        re.search(r"e\.g\b|example|such as|\blike\b|例|如(?!果)|[`\"“「{]|(?<!\w)'", text, re.IGNORECASE)
    )
