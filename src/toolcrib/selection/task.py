"""Reads a task: its steps, and the terms that say which tool each step needs."""

import re

from toolcrib.selection.terms import terms
from toolcrib.selection.thesaurus import related

_BREAK = re.compile(r"[.?!;:,](?:\s+|$)|[\n。？！；，：]|\b(?:and|then)\b|然后|并且|接着|以及", re.IGNORECASE)
_URL = re.compile(r"https?://[!-~]+")
_EXTENSION = re.compile(r"\.[a-z]{2,4}\b", re.ASCII)

# These bound the cost of a task that has a document pasted into it.
_MAX_CHARS = 8000
_MAX_STEPS = 16

# A number is nearly always an argument, and matches only the examples in descriptions.
_NUMBER = 0.2


def shortened(task: str) -> str:
    """As much of a task as is read."""
    if len(task) > _MAX_CHARS:  # The request stands before or after what was pasted.
        task = f"{task[: _MAX_CHARS // 2]}\n{task[-_MAX_CHARS // 2 :]}"
    return task.encode(errors="replace").decode()  # No tokenizer or endpoint takes a lone surrogate.


def passages(task: str) -> list[str]:
    """The whole task, followed by its steps if it has several."""
    task = shortened(task)
    steps = list(dict.fromkeys(filter(None, map(str.strip, _BREAK.split(task)))))
    if len(steps) < 2:
        return [task]
    size = -(-len(steps) // _MAX_STEPS)
    return [task, *(" ".join(steps[start : start + size]) for start in range(0, len(steps), size))]


def weighted_terms(passage: str) -> dict[str, float]:
    """Each term once, however often it is said."""
    # An address or a file name tells what kind of thing the tool must take.
    passage = _EXTENSION.sub(r"\g<0> file ", _URL.sub(" url ", passage))
    weights = {term: _NUMBER if term.isdecimal() else 1.0 for term in terms(passage)}
    for term, weight in related(passage):
        if weight > weights.get(term, 0):
            weights[term] = weight
    return weights
