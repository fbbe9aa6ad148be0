"""An index of tools by meaning: one embedding for each slot."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolcrib.selection.endpoint import EndpointError, RemoteModel
from toolcrib.selection.local_model import DEFAULT_MODEL, LocalModel
from toolcrib.selection.settings import Selection
from toolcrib.selection.vector_cache import VectorCache

Vectors = NDArray[np.float32]


class Meaning(NamedTuple):
    vectors: Vectors
    """One for each passage of a task."""
    trust: float


class VectorIndex:
    """`read` is safe in any thread. The owner keeps threads apart for the rest."""

    def __init__(self, settings: Selection) -> None:
        source = settings.embeddings
        name = DEFAULT_MODEL if isinstance(source, bool) else os.fspath(source)
        self._model = RemoteModel(name, settings) if name.startswith("openai:") else LocalModel(name)
        self._matrix: Vectors = np.zeros((0, 0), np.float32)
        self._waiting: dict[int, str] = {}

    def note(self, slot: int, text: str | None) -> None:
        """Note what a slot now holds, if anything. It is embedded when next needed."""
        if text is None:
            self._waiting.pop(slot, None)
        else:
            self._waiting[slot] = text

    def read(self, passages: Sequence[str]) -> Meaning | None:
        """What a task means; None if the model cannot say."""
        # An English model sees Chinese as a row of unknown tokens, and its opinion of that is noise.
        trust = 2 * self._model.legibility(passages[0]) - 1
        if trust <= 0 or not passages[0].strip():
            return None
        try:
            return Meaning(np.concatenate([self._embed(batch) for batch in self._batches(passages)]), trust)
        except EndpointError:
            return None

    def similarities(self, vectors: Vectors, slots: NDArray[np.intp]) -> Vectors | None:
        """A row for each vector, a column for each slot; None while some tools cannot be embedded."""
        try:
            self._catch_up(width=vectors.shape[1])
        except EndpointError:
            return None
        # Copying rows out costs more than multiplying them, unless they are few.
        if len(slots) * 4 < len(self._matrix):
            return vectors @ self._matrix[slots].T
        return (vectors @ self._matrix[: slots[-1] + 1].T).take(slots, axis=1)

    def close(self) -> None:
        if isinstance(self._model, RemoteModel):
            self._model.close()

    def _catch_up(self, width: int) -> None:
        if not self._waiting:
            return
        known = self._vectors(set(self._waiting.values()), width)
        if (needed := max(self._waiting) + 1) > len(self._matrix):
            grown = np.zeros((needed + needed // 8, width), np.float32)
            grown[: len(self._matrix), : self._matrix.shape[1]] = self._matrix
            self._matrix = grown
        for slot, text in self._waiting.items():
            self._matrix[slot] = np.frombuffer(known[text], np.float32)
        self._waiting.clear()

    def _vectors(self, texts: set[str], width: int) -> dict[str, bytes]:
        with closing(VectorCache(self._model.identity)) as cache:
            known = {text: data for text, data in cache.read(texts).items() if len(data) == width * 4}
            # Texts of one length go together, because a batch is padded to its longest.
            missing = sorted(texts - known.keys(), key=lambda text: (len(text.encode()), text))
            for batch in _with_progress(self._batches(missing)):
                fresh = dict(zip(batch, map(np.ndarray.tobytes, self._embed(batch)), strict=True))
                cache.write(fresh)
                known |= fresh
        return known

    def _batches(self, texts: Sequence[str]) -> list[Sequence[str]]:
        size = self._model.batch_size
        return [texts[start : start + size] for start in range(0, len(texts), size)]

    def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = self._model.embed(texts)
        return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9), np.float32)


def _with_progress(batches: list[Sequence[str]]) -> Iterable[Sequence[str]]:
    """Draws on standard error, and only on a terminal: standard output may be carrying a protocol."""
    if len(batches) < 4:
        yield from batches
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        yield from bar.track(batches, description=f"Embedding {sum(map(len, batches)):,} tools")
