"""A BM25 index over weighted text, which changes one entry at a time."""

import math
from array import array
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from toolcrib.selection.terms import terms

K = TypeVar("K", bound=Hashable)
Scores = NDArray[np.float32]

_SATURATION = 1.4
_LENGTH_PENALTY = 0.6


class _Postings:
    """Where one term occurs, and how often. Packed arrays keep 100,000 entries small."""

    __slots__ = ("counts", "slots", "term")

    def __init__(self, term: str) -> None:
        self.term = term
        self.slots = array("i")
        self.counts = array("f")

    def drop(self, slot: int) -> None:
        place = int((np.frombuffer(self.slots, np.intc) == slot).argmax())
        self.slots[place], self.counts[place] = self.slots[-1], self.counts[-1]
        del self.slots[-1], self.counts[-1]


class TextIndex(Generic[K]):
    """Finds keys by the words of their text. Its owner keeps threads apart.

    Each key has a slot, its place in the arrays that `scores` returns, until it is removed.
    """

    def __init__(self) -> None:
        self._slots: dict[K, int] = {}
        self._keys: dict[int, K] = {}
        self._free: list[int] = []
        self._postings: dict[str, _Postings] = {}
        self._occurrences: dict[int, tuple[_Postings, ...]] = {}
        self._lengths = array("f")
        self._damping: NDArray[np.floating] | None = None
        self._gains: dict[str, tuple[NDArray[np.intp], Scores]] = {}
        self._shares: dict[tuple[str, float], Scores] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def put(self, key: K, fields: Iterable[tuple[str, float]]) -> int:
        """Add or replace `key`, given pairs of text and weight. Returns its slot."""
        counts: dict[str, float] = {}
        for text, weight in fields:
            for term in terms(text):
                counts[term] = counts.get(term, 0) + weight
        return self.put_counts(key, counts)

    def put_counts(self, key: K, counts: Mapping[str, float]) -> int:
        """The same, given how often each term occurs."""
        self.remove(key)
        if not self._free:
            self._free.append(len(self._lengths))
            self._lengths.append(0)
        slot = self._slots[key] = self._free.pop()
        self._keys[slot] = key
        self._lengths[slot] = sum(counts.values())
        occurrences = []
        for term, count in counts.items():
            postings = self._postings.get(term) or self._postings.setdefault(term, _Postings(term))
            postings.slots.append(slot)
            postings.counts.append(count)
            occurrences.append(postings)
        self._occurrences[slot] = tuple(occurrences)
        self._damping = None
        return slot

    def remove(self, key: K) -> int | None:
        """Forget `key`. Returns the slot that it had, if it had one."""
        slot = self._slots.pop(key, None)
        if slot is None:
            return None
        for postings in self._occurrences.pop(slot):
            postings.drop(slot)
            if not postings.slots:
                del self._postings[postings.term]
        del self._keys[slot]
        self._lengths[slot] = 0
        self._free.append(slot)
        self._damping = None
        return slot

    def search(self, query: str, limit: int) -> list[tuple[K, float]]:
        """The keys that share a term with `query`, best first, with their scores."""
        scores = self.scores(dict.fromkeys(terms(query), 1.0))
        matches = np.flatnonzero(scores)
        best = matches[np.argsort(-scores[matches], kind="stable")[:limit]]
        return [(self._keys[slot], float(scores[slot])) for slot in best.tolist()]

    def scores(self, weights: Mapping[str, float]) -> Scores:
        """A score for every slot, given the terms of a query with their weights; 0 where nothing matches."""
        scores = np.zeros(len(self._lengths), np.float32)
        for term, weight in weights.items():
            if term in self._postings:
                slots, gains = self._gain(term)
                np.add.at(scores, slots, gains if weight == 1 else gains * weight)
        return scores

    def matches(self, terms: Iterable[str]) -> Scores:
        """`scores` for terms of weight 1, in one pass. That is quicker where each term is in few entries."""
        return self._summed([self._gain(term) for term in terms if term in self._postings])

    def shares(self, terms: Iterable[str], *, ignored: float) -> Scores:
        """Each slot's share of each term's occurrences, summed. So much of every count is `ignored`."""
        return self._summed([self._share(term, ignored) for term in terms if term in self._postings])

    def _summed(self, found: list[tuple[NDArray[np.intp], Scores]]) -> Scores:
        scores = np.zeros(len(self._lengths), np.float32)
        if found:
            slots, gains = zip(*found, strict=True)
            np.add.at(scores, np.concatenate(slots), np.concatenate(gains))
        return scores

    def _share(self, term: str, ignored: float) -> tuple[NDArray[np.intp], Scores]:
        slots, _ = self._gain(term)  # First, since it drops what a change has outdated.
        if (term, ignored) not in self._shares:
            counts = np.array(self._postings[term].counts, np.float32)
            self._shares[term, ignored] = np.maximum(counts - ignored, 0) / counts.sum()
        return slots, self._shares[term, ignored]

    def _gain(self, term: str) -> tuple[NDArray[np.intp], Scores]:
        """What `term` adds to each slot that has it. Worked out on first use after a change."""
        if self._damping is None:
            lengths = np.array(self._lengths, np.float32)
            relative = lengths * (len(self) / float(lengths.sum()))
            self._damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative)
            self._gains.clear()
            self._shares.clear()
        if term not in self._gains:
            postings = self._postings[term]
            slots, counts = np.array(postings.slots, np.intp), np.array(postings.counts, np.float32)
            rarity = math.log(1 + (len(self) - len(slots) + 0.5) / (len(slots) + 0.5))
            gains = counts * (rarity * (1 + _SATURATION)) / (counts + self._damping[slots])
            self._gains[term] = slots, gains.astype(np.float32)
        return self._gains[term]
