"""Why an approver's change was refused, in words for a person. The library's own are for a model."""

from decimal import Decimal

from toolcrib.api.host import plain
from toolcrib.approvals.service import DecisionError
from toolcrib.base.messages import Phrase, Reason
from toolcrib.server.console.rendering import as_json
from toolcrib.server.console.requests import PageRequest
from toolcrib.tools.arguments.formats import SAMPLES
from toolcrib.tools.arguments.refusals import Fault, clip, spell

_MOST_SHOWN = 5
_OTHER = Phrase("{name} is not a value that the tool takes", "{name} 不是工具能接受的值")
_RULES = {
    "type": Phrase("{name} must be {limit}", "{name} 必须是{limit}"),
    "enum": Phrase("{name} must be one of {limit}", "{name} 必须是以下之一：{limit}"),
    "required": Phrase("{name} is missing", "缺少 {name}"),
    "additionalProperties": Phrase("the tool has no field {name}", "工具没有 {name} 这个字段"),
    "minimum": Phrase("{name} must be at least {limit}", "{name} 不能小于 {limit}"),
    "maximum": Phrase("{name} must be at most {limit}", "{name} 不能大于 {limit}"),
    "exclusiveMinimum": Phrase("{name} must be more than {limit}", "{name} 必须大于 {limit}"),
    "exclusiveMaximum": Phrase("{name} must be less than {limit}", "{name} 必须小于 {limit}"),
    "multipleOf": Phrase("{name} must be a multiple of {limit}", "{name} 必须是 {limit} 的整数倍"),
    "maxDigits": Phrase("{name} has too many digits (at most {limit})", "{name} 最多 {limit} 位数字"),
    "decimalPlaces": Phrase("{name} has too many decimals (at most {limit})", "{name} 最多 {limit} 位小数"),
    "minLength": Phrase("{name} has too few characters (at least {limit})", "{name} 至少要 {limit} 个字符"),
    "maxLength": Phrase("{name} has too many characters (at most {limit})", "{name} 最多 {limit} 个字符"),
    "minItems": Phrase("{name} has too few items (at least {limit})", "{name} 至少要有 {limit} 项"),
    "maxItems": Phrase("{name} has too many items (at most {limit})", "{name} 最多 {limit} 项"),
    "uniqueItems": Phrase("{name} must not repeat an item", "{name} 不能有重复项"),
    "pattern": Phrase("{name} must match the pattern {limit}", "{name} 必须符合格式 {limit}"),
    "format": Phrase("{name} must be written like {limit}", "{name} 的写法应当类似 {limit}"),
    "message": Phrase("{name}: {limit}", "{name}：{limit}"),
}
_TYPES = {
    "number": Phrase("a number", "数字"),
    "integer": Phrase("a whole number", "整数"),
    "string": Phrase("text", "文本"),
    "boolean": Phrase("true or false", "布尔值（true 或 false）"),
    "array": Phrase("a JSON list", "列表（JSON）"),
    "object": Phrase("a JSON object", "对象（JSON）"),
    "null": Phrase("empty", "空值"),
}


def why_refused(request: PageRequest, error: DecisionError) -> str:
    """For one whose reason is `EDIT_FAILS`."""
    if isinstance(why := error.why.values["why"], Reason):
        return request.translate(
            "The changed call would be refused, so nothing was done. {why}",
            "修改后的调用会被拒绝，因此未做任何操作。{why}",
            why=request.translator.reason(why),
        )
    said = dict.fromkeys(_worded(request, each) for each in error.faults[:_MOST_SHOWN])
    return request.translate(
        "Nothing was changed: {why}.",
        "修改没有生效：{why}。",
        why=request.translate("; ", "；").join(said)
        or request.translate("the tool does not take these values", "工具不接受这些值"),
    )


def _worded(request: PageRequest, fault: Fault) -> str:
    language, (path, keyword, limit) = request.translator.language, fault
    if keyword == "type":
        types = [each for each in _TYPES if each in limit and not (each == "integer" and "number" in limit)]
        limit = request.translate(" or ", "或").join(_TYPES[each](language) for each in types)
    elif keyword == "enum":
        limit = ", ".join(map(as_json, limit))
    elif isinstance(limit, float):
        limit = plain(Decimal(str(limit)))
    elif keyword == "format":
        limit = SAMPLES.get(limit, limit)
    name = spell(path) if path else request.translate("the call", "调用参数")
    return _RULES.get(keyword, _OTHER)(language, name=name, limit=clip(str(limit), 300))
