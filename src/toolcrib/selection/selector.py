"""Chooses the few tools that a task needs."""

import threading
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from itertools import islice

import numpy as np

from toolcrib.base.threads import ForkAware
from toolcrib.selection import chooser, scoring
from toolcrib.selection.endpoint import RemoteModel
from toolcrib.selection.fields import summary, weighted_text
from toolcrib.selection.learnt import Habits, Learnt, Query
from toolcrib.selection.lexical import Scores, TextIndex
from toolcrib.selection.residents import Residents
from toolcrib.selection.semantic import Meaning, VectorIndex
from toolcrib.selection.settings import Selection
from toolcrib.selection.slots import IndexedTools, Slots
from toolcrib.selection.task import passages, weighted_terms
from toolcrib.tools.definitions.tool import ToolVersion

Allowed = Callable[[ToolVersion], bool]


class Selector(ForkAware):
    """Safe in any thread. Changes are only noted, and indexed by the next query."""

    def __init__(self, settings: Selection) -> None:
        super().__init__()
        self._changes: dict[str, ToolVersion | None] = {}
        self._words: TextIndex[str] = TextIndex()
        self._indexed = IndexedTools()
        self._residents = Residents(self._indexed.tools, settings.resident_after_calls)
        self._vectors = VectorIndex(settings) if settings.embeddings else None
        self._chooser = RemoteModel(settings.chooser, settings) if settings.chooser else None

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def put(self, tool: ToolVersion) -> None:
        self._changes[tool.name] = tool

    def remove(self, name: str) -> None:
        self._changes[name] = None

    def rank(
        self,
        task: str,
        *,
        limit: int,
        allowed: Allowed,
        groups: Mapping[str, str],
        scope: Collection[str] | None = None,
        roles: Collection[str] | None = None,
        learnt: Learnt | None = None,
    ) -> list[ToolVersion]:
        """At most `limit` allowed tools, the residents among them, best first.

        `groups` holds descriptions for the choosing model. `scope` (a scene's groups) and `roles`
        (the caller's) narrow the search beforehand, so that `allowed` is asked about few tools.
        """
        parts = passages(task)
        meaning = self._vectors.read(parts) if self._vectors else None
        with self._lock:
            self._catch_up()
            slots = self._indexed.scope(scope, roles)
            scores, habits = self._score(parts, meaning, slots, allowed, learnt)
            best = self._best(slots, scores, habits, limit, allowed, self._residents.among(allowed, limit))
            if (
                self._chooser is None
                or len(list(islice(self._walk(slots, scores, allowed), limit + 1))) <= limit
            ):
                return best
            groups = groups if scope is None else {name: groups[name] for name in scope if name in groups}
            menu = chooser.menu(
                (self._indexed.tools[slot] for slot in self._walk(slots, scores, allowed)), groups
            )
        # Other callers need not wait for the model.
        picked = chooser.choose(self._chooser, parts[0], menu)
        if not picked:
            return best
        with self._lock:
            # The model cannot ask for a tool that is in no group, so those stay in the running.
            slots = self._indexed.scope([*picked, None], roles)
            scores, habits = self._score(parts, meaning, slots, allowed, learnt)
            return self._best(slots, scores, habits, limit, allowed, self._residents.among(allowed, limit))

    def search(
        self,
        query: str,
        *,
        limit: int,
        allowed: Allowed,
        scope: Collection[str | None],
        learnt: Learnt | None,
    ) -> list[ToolVersion]:
        """The best matches alone: no residents, and no choosing model."""
        parts = passages(query)
        meaning = self._vectors.read(parts) if self._vectors else None
        with self._lock:
            self._catch_up()
            slots = self._indexed.scope(scope, None)
            scores, habits = self._score(parts, meaning, slots, allowed, learnt)
            return self._best(slots, scores, habits, limit, allowed, [])

    def matches(self, query: str, *, limit: int, allowed: Allowed) -> list[ToolVersion]:
        """As `search`, for a person: with nothing learnt, and without the tools that do not match."""
        parts = passages(query)
        meaning = self._vectors.read(parts) if self._vectors else None
        with self._lock:
            self._catch_up()
            slots = self._indexed.scope(None, None)
            scores, _ = self._score(parts, meaning, slots, allowed, None)
            best = islice(self._walk(slots[scores > 0], scores[scores > 0], allowed), limit)
            return [self._indexed.tools[slot] for slot in best]

    def close(self) -> None:
        for part in (self._vectors, self._chooser):
            if part is not None:
                part.close()

    def _catch_up(self) -> None:
        # Each step on `_changes` is atomic, so that `put` never has to wait for indexing.
        for name in list(self._changes):
            tool = self._changes.pop(name)
            try:
                self._index(name, tool)
            except BaseException:  # Ctrl-C during a long first build must not lose a tool.
                self._changes.setdefault(name, tool)
                raise

    def _index(self, name: str, tool: ToolVersion | None) -> None:
        slot = self._words.remove(name)
        if slot is not None and slot in self._indexed.tools:
            self._indexed.remove(slot)
        if tool is not None:
            slot = self._words.put(name, weighted_text(tool))
            self._indexed.put(slot, tool)
        if slot is not None:
            self._residents.changed(slot)
            if self._vectors:
                self._vectors.note(slot, summary(tool) if tool else None)

    def _score(
        self, parts: list[str], meaning: Meaning | None, slots: Slots, allowed: Allowed, learnt: Learnt | None
    ) -> tuple[Scores, Habits | None]:
        """A score for each of `slots`."""
        if not len(slots):
            return np.zeros(0, np.float32), None
        terms = [weighted_terms(part) for part in parts]
        rows = [self._words.scores(each) for each in terms]
        if len(slots) < len(rows[0]):
            rows = [row.take(slots) for row in rows]
        scores = self._combine(rows, meaning, slots)
        if learnt is None:
            return scores, None
        said = [term for term, weight in terms[0].items() if weight == 1]
        query = Query(said, rows[0].item(rows[0].argmax()), self._indexed, slots, allowed)
        return scores, learnt.adjust(scores, query)

    def _combine(self, rows: list[Scores], meaning: Meaning | None, slots: Slots) -> Scores:
        if self._vectors and meaning:
            similarities = self._vectors.similarities(meaning.vectors, slots)
            if similarities is not None:
                return scoring.with_meaning(
                    rows, similarities, trust=meaning.trust, catalog_size=len(self._words)
                )
        return scoring.by_words(rows)

    def _walk(
        self, slots: Slots, scores: Scores, allowed: Allowed, but: Container[int] = ()
    ) -> Iterator[int]:
        ordered = (int(slots[place]) for place in scoring.best_first(scores))
        return (slot for slot in ordered if slot not in but and allowed(self._indexed.tools[slot]))

    def _best(
        self,
        slots: Slots,
        scores: Scores,
        habits: Habits | None,
        limit: int,
        allowed: Allowed,
        residents: list[int],
    ) -> list[ToolVersion]:
        """The residents, then the highest scores. Habits fill at most the last third of those places."""

        def standing(slot: int) -> float:
            place = slots.searchsorted(slot)
            return -float(scores[place]) if place < len(slots) and slots[place] == slot else np.inf

        chosen = set(sorted(residents, key=standing)[:limit])
        room = min(habits.room, (limit - len(chosen)) // 3) if habits else 0
        chosen.update(islice(self._walk(slots, scores, allowed, chosen), limit - len(chosen) - room))
        if habits:
            chosen.update(islice(self._walk(slots, habits.scores, allowed, chosen), room))
        return [self._indexed.tools[slot] for slot in sorted(sorted(chosen), key=standing)]
