"""Rules about tools side by side: those that are easily confused, and too many in one scene."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from toolcrib.review import reasons
from toolcrib.review.findings import Flaw
from toolcrib.review.words import gist

_SCENE_TOOLS = 15
_ALIKE = 0.75
# A tool is compared with a few that share its rarest words, which keeps thousands of tools quick.
_RAREST, _NEIGHBOURS = 3, 10


def check_likeness(entries: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Flaw]]:
    """At most one finding for each tool, naming an earlier one."""
    names = [gist(entry["name"]) for entry in entries]
    texts = [gist(entry["description"][:2000]) for entry in entries]
    counts = Counter(word for text in texts for word in text)
    earlier: defaultdict[object, list[int]] = defaultdict(list)
    for index, (entry, name, text) in enumerate(zip(entries, names, texts, strict=True)):
        keys = [name, text, *sorted(text, key=lambda word: (counts[word], word))[:_RAREST]]
        for other in dict.fromkeys(other for key in keys if key for other in earlier[key][-_NEIGHBOURS:]):
            rival = entries[other]
            if name and name == names[other] and _same_order(entry["name"], rival["name"]):
                path, message = "name", reasons.SIMILAR_NAME
            elif _say_the_same(text, texts[other], name ^ names[other]):
                path, message = "description", reasons.SIMILAR_DESCRIPTION
            else:
                continue
            if rival["name"] != entry["name"] and not _mentions(entry, rival) and not _mentions(rival, entry):
                yield entry["name"], Flaw("confusable-tools", path, message(other=rival["name"]))
                break
        for key in keys:
            earlier[key].append(index)


def _same_order(one: str, other: str) -> bool:
    """`csv_to_json` and `json_to_csv` have the same words, and are not alike."""
    directed = [re.split(r"(?i:[_-]to[_-])|To(?=[A-Z])", name) for name in (one, other)]
    return gist(directed[0][0]) == gist(directed[1][0])


def _say_the_same(one: frozenset[str], other: frozenset[str], names_differ_by: frozenset[str]) -> bool:
    if len(one) < 2 or len(one & other) < _ALIKE * len(one | other):
        return False
    # Siblings differ in the very word that their names differ in, or each has a word of its own.
    explained = any(word.startswith(part) for word in one ^ other for part in names_differ_by)
    return (one <= other or other <= one) and not explained


def _mentions(entry: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    name = re.escape(other["name"].rpartition("__")[2])
    plain_word = name.isalpha() and name.islower()
    return not plain_word and bool(re.search(rf"(?a)(?<!\w){name}(?!\w)", entry["description"]))


def check_scenes(
    entries: Sequence[Mapping[str, Any]], scenes: Mapping[str, Collection[str]] | None
) -> Iterator[tuple[str, Flaw]]:
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries if scenes is None else ():
        listed = entry.get("group")
        for group in listed if isinstance(listed, list | tuple) else [listed] if listed else []:
            groups[str(group)].add(entry["name"])
    crowds: dict[str, Collection[str]] = {f"scenes.{k}": v for k, v in (scenes or groups).items()}
    for path, tools in (crowds or {"tools": {entry["name"] for entry in entries}}).items():
        if len(tools) > _SCENE_TOOLS:
            yield "*", Flaw("large-scene", path, reasons.LARGE_SCENE(count=len(tools), most=_SCENE_TOOLS))
