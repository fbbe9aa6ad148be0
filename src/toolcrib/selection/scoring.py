"""From a row of scores for each passage of a task to one order of tools."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from toolcrib.selection.lexical import Scores

_TINY = 1e-6
# How far the best match of a weak step is lifted towards that of the strongest: 0 not at all, 1 level.
_STEP_LIFT = 0.7
_MEANING_WEIGHT = 1.2


def by_words(rows: list[Scores]) -> Scores:
    """The match with the whole task plus that with the tool's best step, so one step cannot fill the list."""
    whole, *steps = rows
    scores: Scores = whole / (whole.max() + _TINY)
    if steps:
        tops = np.array([step.max() for step in steps]) + _TINY
        scales = (tops / tops.max()) ** (1 - _STEP_LIFT) / tops
        scores += reduce(np.maximum, map(np.multiply, steps, scales))
    return scores


def with_meaning(scores: Scores, similarities: Scores, trust: float) -> Scores:
    """Add embeddings' similarities. Standard scores keep how far ahead a match is, which ranks would lose."""
    rows = _standard(similarities)
    meaning = _standard(rows[0] + rows[1:].max(axis=0)) if len(rows) > 1 else rows[0]
    return np.asarray(_standard(scores) + _MEANING_WEIGHT * trust * meaning, np.float32)


def _standard(rows: Scores) -> Scores:
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (centred.std(axis=-1, keepdims=True) + _TINY), np.float32)


def best_first(scores: Scores) -> Iterator[int]:
    """Places in `scores`, highest first and ties in order. Sorts little more than is read."""
    count, ceiling = 64, np.inf
    while count < len(scores):
        floor = np.partition(scores, -count)[-count]
        if floor < ceiling:
            above = np.flatnonzero((scores > floor) & (scores < ceiling))
            yield from map(int, above[np.argsort(-scores[above], kind="stable")])
            yield from map(int, np.flatnonzero(scores == floor))
        count, ceiling = count * 16, floor
    rest = np.flatnonzero(scores < ceiling)
    yield from map(int, rest[np.argsort(-scores[rest], kind="stable")])
