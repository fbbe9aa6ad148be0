"""Rules about a tool as a whole: its name, its description, its job, its risk and its size."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from toolcrib.base.messages import Reason
from toolcrib.review import prose, reasons
from toolcrib.review.entries import risk_of
from toolcrib.review.fields import Field
from toolcrib.review.findings import Flaw
from toolcrib.review.words import Kind, length, sentences, substance, tokens, verb_of, words
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import place_of, resolve, subschemas

_SELECTOR = re.compile(
    r"(?:action|method|operation|op|command|cmd|mode)(?:_?type)?|操作|操作类型|动作", re.IGNORECASE
)
_BOUNDARY = re.compile(
    r"\b(?:only|not|never|no|cannot|must|unless|until|if|when|before|after|within|instead|requires?|except"
    r"|permanent\w*|irreversibl\w+|undo\w*|restor\w+|at most|up to|limit\w*|fails?|caution|confirm\w*"
    r"|last \d+|needs?|once|also|associated|including)\b|n't"
    r"|仅|只|不|无法|必须|需|除非|如果|若|当|之前|之后|[天日时月]内|以内|永久|最多|限|请勿|禁止|确认|才",
    re.IGNORECASE,
)
_ALSO_A_NOUN = re.compile("refund|transfer|pay|charg|drop|ban|退款|转账|支付|付款|提现")
_THING = re.compile(
    r"(?:policy|status|history|info|details?|records?|rates?|fees?|list|logs?|rules?|[eo]r|tool)$",
    re.IGNORECASE,
)
_MONEY = r"money|fund|amount|account|bank|card|pay|crypto|owner|款|账|钱|金额|费"
_HARMFUL_ONLY_WITH = {
    "transfer": _MONEY,
    "charg": _MONEY,
    "drop": r"table|database|collection|index|column|schema|表|库",
}
_DESCRIPTION_TOKENS = 500
_DEFINITION_TOKENS = 1500
_UNUSED_TOKENS = 50


def check_wording(entry: Mapping[str, Any]) -> Iterator[Flaw]:
    """What can be judged even when the schema is broken."""
    name, text = entry["name"], entry["description"]
    own = name.rpartition("__")[2] or name
    proper_nouns = words(" ".join(re.findall(r"(?<=[a-z] )[A-Z][a-z]+", text)))  # "GitHub Actions"
    empty = not substance(own) and set(words(own)).isdisjoint(proper_nouns)
    if (empty and not ("api" in words(own) and _is_http_client(entry))) or re.fullmatch(
        r"[A-Za-z][\d_]*", own
    ):
        yield Flaw("meaningless-name", "name", reasons.MEANINGLESS_TOOL_NAME())
    said = substance(text)
    if length(text) <= 2 or (not said and length(text) <= 6):
        reason = reasons.NEARLY_EMPTY(text=text.strip()[:60]) if text.strip() else reasons.NO_DESCRIPTION()
        yield Flaw("missing-description", "description", reason)
    elif not said:
        yield Flaw("vague-description", "description", reasons.GENERIC_DESCRIPTION())
    elif said <= substance(f"{name} new existing") and (length(text) <= 5 or length(text) > 15):
        yield Flaw("vague-description", "description", reasons.REPEATS_NAME())
    yield from _risk(entry)


def _is_http_client(entry: Mapping[str, Any]) -> bool:
    """Such a tool has no object to be named after: each call's URL and method say what it does."""
    schema = entry.get("parameters")
    properties = schema.get("properties") if isinstance(schema, Mapping) else None
    return isinstance(properties, Mapping) and {"url", "method"} <= properties.keys()


def _risk(entry: Mapping[str, Any]) -> Iterator[Flaw]:
    name, text = entry["name"], entry["description"]
    verb = _main_verb(name.rpartition("__")[2], text)
    destroys = verb is not None and verb[0] == "destroys"
    annotations = entry.get("annotations")
    claims_reading = isinstance(annotations, Mapping) and annotations.get("readOnlyHint") is True
    if verb and destroys and risk_of(entry) == "low":
        yield Flaw("understated-risk", "risk", reasons.SOUNDS_DESTRUCTIVE(verb=verb[1]))
    elif verb and verb[0] != "reads" and claims_reading:
        yield Flaw("understated-risk", "annotations", reasons.SOUNDS_LIKE_A_WRITE(verb=verb[1]))
    grave = destroys or str(entry.get("risk")) == "high"
    if grave and length(text) > 2 and len(sentences(text)) < 3 and not _BOUNDARY.search(text):
        yield Flaw("no-boundaries", "description", reasons.NO_BOUNDARIES())


def _main_verb(name: str, text: str) -> tuple[Kind, str] | None:
    """What a tool does, going by its name and the first words of its description."""
    by_name, by_text = verb_of(name), verb_of(text[:20] if text[:1].isascii() else text[:7], leading=True)
    if by_name and by_name[0] == "destroys":
        # `refund_policy` is a thing to read, where `delete_record` is an order whatever else is said.
        is_order = verb_of(name, leading=True) and not _ALSO_A_NOUN.match(by_name[1])
        if not is_order and ((by_text and by_text[0] == "reads") or _THING.search(name)):
            by_name = None
    verbs = [verb for verb in (by_name, by_text) if verb]
    verb = next((verb for verb in verbs if verb[0] == "destroys"), verbs[0] if verbs else None)
    for start, setting in _HARMFUL_ONLY_WITH.items():
        if verb and verb[1].startswith(start) and not re.search(setting, f"{name} {text}", re.IGNORECASE):
            return None
    return verb


def check_jobs(entry: Mapping[str, Any], fields: list[Field]) -> Iterator[Flaw]:
    """Jobs that differ in risk. Several ways of reading, or of writing, can well share a tool."""
    for field in fields:
        if len(field.lineage) == 2 and _SELECTOR.fullmatch(field.name):
            choices = field.node.choices or prose.choices_in(field.description[:4000], numeric=False)
            jobs = _mixed([choice for choice in choices if isinstance(choice, str)])
            # A POST can destroy as well as a DELETE, so splitting them would not sort the calls by risk.
            if jobs and ("reads" in jobs or not _is_http_client(entry)):
                yield Flaw("several-jobs", field.path, _split_advice(jobs))
                return
    opening = next(iter(sentences(entry["description"])), "")[:400]
    by_name = re.split(r"[_-](?:and|or)[_-]|(?<=[a-z])(?:And|Or)(?=[A-Z])", entry["name"])
    by_text = re.split(r"\s*(?:,? \b(?:and|or)\b |[,，、:：/]|以及|或者?|和|并)\s*", opening)
    if jobs := _mixed(by_name):
        yield Flaw("several-jobs", "name", _split_advice(jobs))
    elif (jobs := _mixed(by_text)) and sum(bool(verb_of(part, leading=True)) for part in by_text) > 2:
        yield Flaw("several-jobs", "description", _split_advice(jobs))


def _mixed(phrases: list[str]) -> dict[Kind, str]:
    jobs = dict(reversed([verb for phrase in phrases if (verb := verb_of(phrase, leading=True))]))
    return jobs if len(jobs) > 1 else {}


def _split_advice(jobs: dict[Kind, str]) -> Reason:
    listed = [reasons.JOBS[kind](verb=verb) for kind, verb in sorted(jobs.items())]
    return reasons.SEVERAL_JOBS(jobs=reasons.joined(reasons.AND, listed))


def check_size(description: str, schema: Schema) -> Iterator[Flaw]:
    counts = Counter(sentence.rstrip(".") for sentence in sentences(description) if length(sentence) > 3)
    repeated = sum(tokens(sentence) * (count - 1) for sentence, count in counts.items())
    if repeated > max(10, tokens(description) / 4):
        yield Flaw("token-waste", "description", reasons.REPEATS_ITSELF())
    elif (size := tokens(description)) > _DESCRIPTION_TOKENS:
        yield Flaw("token-waste", "description", reasons.LONG_DESCRIPTION(tokens=size))
    unused = _unused_definitions(schema)
    if (wasted := _size(unused)) > _UNUSED_TOKENS:
        yield Flaw(
            "token-waste", "parameters.$defs", reasons.UNUSED_DEFINITIONS(count=len(unused), tokens=wasted)
        )
    if (size := _size(schema) - wasted) > _DEFINITION_TOKENS:
        yield Flaw("token-waste", "parameters", reasons.LONG_PARAMETERS(tokens=size))


def _size(value: object) -> int:
    return tokens(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _unused_definitions(schema: Schema) -> Schema:
    if "$defs" not in schema:
        return {}
    nodes, refs = [schema], set()
    for node in nodes:
        nodes += (child for step, child in subschemas(node) if step[0] != "$defs")
        if "$ref" in node and node["$ref"] not in refs:
            refs.add(node["$ref"])
            nodes += [target] if isinstance(target := resolve(schema, node["$ref"]), dict) else []
    used = {place_of(ref)[:2] for ref in refs}
    return {name: value for name, value in schema["$defs"].items() if ("$defs", name) not in used}
