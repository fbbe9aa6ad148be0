"""From a row of scores for each passage of a task to one order of tools."""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from toolcrib.selection.lexical import Scores

_TINY = 1e-6
# How far the best match of a weak step is lifted towards that of the strongest: 0 not at all, 1 level.
_STEP_LIFT = 0.7
_MEANING_WEIGHT = 0.8
# A match on so many words that no other tool has is as sure as words can be.
_SURE_WORDS = 6


def by_words(rows: list[Scores]) -> Scores:
    """The match with the whole task plus that with the tool's best step, so one step cannot fill the list."""
    whole, *steps = rows
    scores: Scores = whole / (whole.max() + _TINY)
    if steps:
        tops = np.array([step.max() for step in steps]) + _TINY
        scales = (tops / tops.max()) ** (1 - _STEP_LIFT) / tops
        scores += reduce(np.maximum, map(np.multiply, steps, scales))
    return scores


def with_meaning(rows: list[Scores], similarities: Scores, *, trust: float, catalog_size: int) -> Scores:
    """Words and meaning together, as standard scores: unlike ranks, they keep how far ahead a match is.

    Words count by the strength of their best match. In a task that is put in other words or another
    language than the tools, the few words that match do so by accident.
    """
    strength = min(float(rows[0].max()) / math.log(catalog_size + 1) / _SURE_WORDS, 1)
    similarities = _standard(similarities)
    meaning = _standard(similarities[0] + similarities[1:].max(axis=0)) if len(rows) > 1 else similarities[0]
    return np.asarray(strength * _standard(by_words(rows)) + _MEANING_WEIGHT * trust * meaning, np.float32)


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
