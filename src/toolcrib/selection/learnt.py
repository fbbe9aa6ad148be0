"""One tenant's lessons as an index, and how they change the scores of a query."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolcrib.base.threads import ForkAware
from toolcrib.selection.lexical import Scores, TextIndex
from toolcrib.selection.slots import IndexedTools, Slots
from toolcrib.store.lessons import Lesson
from toolcrib.tools.definitions.tool import ToolVersion

_MOST_TERMS = 400
_MOST_COMPANIONS = 8
_BY_CHANCE = 0.1
"""A tool that came along less often than this is no companion."""
# What one caller's word counts for, however often it is repeated. Times `_LIFT`, it is less than
# `_USED`, so one caller cannot put a tool that shares no word with a task above the best match.
_ONE_CALLER = 0.6
# The most that a tool gains, as a share of the best score. Only a few gain, which leaves room for the unused.
_LIFT = 1.25
_MOST_LIFTED = 5
_CANDIDATES = 50
# A used tool has two ways to match, so its own words count for a little less.
_USED = 0.87
# Past tasks are believed in full when they match this many times as well as any description does.
_SURE = 1.5
# The best matches raise their companions to a share of their own score, and add a share to their neighbours.
_LEADERS = 3
_COMPANION = 0.8
_NEIGHBOUR = 0.1
# In the last places, a chance of one in so many that a tool is needed is worth as much as the best score.
_HABIT = 4


class _Profile(NamedTuple):
    slot: int
    votes: dict[str, float]
    """How far each term is believed, from 0 to 1."""
    companions: dict[str, float]
    """How surely each is needed when this tool is, from 0 to 1."""
    tasks: int
    steps: float
    """How many tools those tasks used, on average. A task of one tool implies no other, and counts as 0."""


class Query(NamedTuple):
    """A task as the selector has scored it."""

    said: list[str]
    """Its own terms: no numbers, and none from the thesaurus."""
    best_by_words: float
    indexed: IndexedTools
    slots: Slots
    allowed: Callable[[ToolVersion], bool]

    def tool(self, place: int) -> ToolVersion:
        return self.indexed.tools[self.slots.item(place)]


class Habits(NamedTuple):
    """A second ranking for the last places, by which tools usually come with the task's words.

    It finds the steps that a task only implies. The lift misses them, as no past task is like the whole.
    """

    scores: Scores
    room: int
    """How many places it asks for."""


class Learnt(ForkAware):
    """Thread-safe."""

    def __init__(self) -> None:
        super().__init__()
        self.revision = 0
        """How far the store has been read."""
        self._index: TextIndex[str] = TextIndex()
        self._profiles: dict[str, _Profile] = {}
        self._recurring: float | None = None
        self._mapping: tuple[object, NDArray[np.intp], NDArray[np.intp]] | None = None

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def put(self, tool: str, lessons: Sequence[Lesson]) -> None:
        """Replace all that is known of a tool."""
        terms = dict(_votes((each.caller, each.terms) for each in lessons).most_common(_MOST_TERMS))
        believed = {term: min(vote, 1.0) for term, vote in terms.items()}
        votes = _votes((each.caller, each.companions) for each in lessons)
        times = Counter(name for each in lessons for name in each.companions)
        companions = {
            name: share
            for name, vote in votes.most_common(_MOST_COMPANIONS)
            if (share := min(vote, 1) * times[name] / (len(lessons) + 1)) >= _BY_CHANCE
        }
        with self._lock:
            before = self._profiles.get(tool)
            if lessons:
                steps = fmean(len(each.companions) + 1 if each.companions else 0 for each in lessons)
                slot = self._index.put_counts(tool, terms)
                self._profiles[tool] = _Profile(slot, believed, companions, len(lessons), steps)
            else:
                self._index.remove(tool)
                self._profiles.pop(tool, None)
            self._recurring = None
            if not (before and lessons and before.slot == self._profiles[tool].slot):
                self._mapping = None

    def adjust(self, scores: Scores, query: Query) -> Habits | None:
        """Change the scores of `query.slots` in place, and rank them again where there are habits."""
        with self._lock:
            if not self._profiles:
                return None
            best = max(scores.item(scores.argmax()), 0) or 1.0
            own, places = self._places(query)
            scores[places] *= _USED
            for place, lift in self._lifts(query, own, places):
                scores[place] += _LIFT * best * lift
            self._lift_related(scores, query)
            # What only one caller has said is no habit, however often they said it.
            shares = self._index.shares(query.said, ignored=_ONE_CALLER)[own]
            likeliest = (query.tool(places.item(at)).name for at, _ in _highest(shares, _MOST_LIFTED))
            if not (room := round(fmean([self._profiles[name].steps for name in likeliest] or [0]))):
                return None
            by_habit = scores.copy()
            by_habit[places] += _HABIT * best * self._chance_of_recurring() * shares
            return Habits(by_habit, room)

    def _chance_of_recurring(self) -> float:
        """That a needed tool has been used before, by Good-Turing. Where none recurs, habits say nothing."""
        if self._recurring is None:
            tasks = [profile.tasks for profile in self._profiles.values()]
            self._recurring = 1 - tasks.count(1) / sum(tasks)
        return self._recurring

    def _places(self, query: Query) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For the used tools that are in the running: their slots here, and their places in the scores."""
        indexed = query.indexed
        if self._mapping is None or self._mapping[0] != indexed.revision:
            known = indexed.slots.keys() & self._profiles.keys()
            pairs = sorted((indexed.slots[name], self._profiles[name].slot) for name in known)
            slots, own = np.array(pairs, np.intp).reshape(-1, 2).T.copy()
            self._mapping = indexed.revision, own, slots
        _, own, slots = self._mapping
        if query.slots.item(-1) == len(query.slots) - 1 == len(indexed.slots) - 1:
            return own, slots  # Every slot is its own place.
        places, found = _among(query.slots, slots)
        return own[found], places

    def _lifts(
        self, query: Query, own: NDArray[np.intp], places: NDArray[np.intp]
    ) -> list[tuple[int, float]]:
        """The places of the tools whose past tasks are most like this one, each with a lift from 0 to 1."""
        said = query.said
        matches = self._index.matches(said)[own]
        found: list[tuple[float, float, float, int]] = []
        for at, match in _highest(matches, _CANDIDATES):
            if len(found) == _MOST_LIFTED and match <= found[-1][0]:
                break
            if query.allowed(tool := query.tool(place := places.item(at))):
                votes = self._profiles[tool.name].votes
                shared = list(filter(None, map(votes.get, said)))
                trust = sum(shared) / len(shared)
                found.append((match * trust, trust, len(shared) / len(said), place))
                found = sorted(found, reverse=True)[:_MOST_LIFTED]
        if not found:
            return []
        best, best_trust, *_ = found[0]
        sure = min(best / best_trust / (_SURE * query.best_by_words + 1e-6), 1)
        # While little is learnt, no term is rare and all matches are low. So having most terms is sure too.
        return [
            (place, trust * (match / best * max(sure, covered)) ** 2)
            for match, trust, covered, place in found
        ]

    def _lift_related(self, scores: Scores, query: Query) -> None:
        indexed, slots = query.indexed, query.slots
        groups = set()
        for place, score in _highest(scores, _LEADERS):
            if not query.allowed(tool := query.tool(place)):
                continue
            if tool.groups and tool.groups[0] not in groups:  # An imported tool's first group is its source.
                groups.add(tool.groups[0])
                scores[_among(slots, indexed.neighbours(tool.groups[0]))[0]] += _NEIGHBOUR * score
            profile = self._profiles.get(tool.name)
            for name, share in profile.companions.items() if profile else ():
                slot = indexed.slots.get(name, -1)
                if (at := slots.searchsorted(slot)) < len(slots) and slots[at] == slot:
                    scores[at] = max(scores[at], _COMPANION * share * score)


def _votes(said: Iterable[tuple[str, list[str]]]) -> Counter[str]:
    """A vote for each time that something was taught, and part of one for each caller who said it."""
    votes: Counter[str] = Counter()
    by_caller: dict[str, dict[str, None]] = {}
    for caller, words in reversed(list(said)):  # Among equals, the latest are kept.
        if caller:
            by_caller.setdefault(caller, {}).update(dict.fromkeys(words))
        else:
            votes.update(map(sys.intern, words))
    for unique in by_caller.values():
        votes.update(dict.fromkeys(map(sys.intern, unique), _ONE_CALLER))
    return votes


def _among(slots: Slots, wanted: Slots) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The places in `slots` of those of `wanted` that are there, and which those are."""
    places = slots.searchsorted(wanted)
    found = slots.take(places, mode="clip") == wanted
    return places[found], found


def _highest(scores: Scores, count: int) -> Iterator[tuple[int, float]]:
    """The highest scores above 0, each after its place. For so few, this is quicker than sorting."""
    left = scores.copy()
    for _ in range(min(count, len(left))):
        if (score := left.item(place := int(left.argmax()))) <= 0:
            return
        yield place, score
        left[place] = 0
