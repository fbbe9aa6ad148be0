"""Models behind an OpenAI-compatible endpoint."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toolcrib.base.errors import ToolcribError, log, needs_extra
from toolcrib.selection.settings import Selection

if TYPE_CHECKING:
    from openai import OpenAI

_MAX_CHARS = 1000  # Endpoints refuse a text that is too long for their model.
_TIMEOUT_SECONDS = 20
# Without a pause, every selection during an outage would wait for its own timeout.
_PAUSE_SECONDS = 30


class EndpointError(ToolcribError):
    """The model gave no answer. It is in the log already, and ranking goes on without it."""


class RemoteModel:
    batch_size = 10
    """Some providers, such as DashScope, refuse more texts than this in one request."""

    def __init__(self, model: str, settings: Selection) -> None:
        with needs_extra("openai"):
            from openai import OpenAI, OpenAIError

        self._name = model.removeprefix("openai:")
        # OPENAI_API_KEY is not for the eyes of an endpoint that is named here.
        key = settings.api_key or ("none" if settings.base_url else None)
        try:
            self._client = OpenAI(
                base_url=settings.base_url, api_key=key, timeout=_TIMEOUT_SECONDS, max_retries=1
            )
        except OpenAIError as error:
            raise ToolcribError(f"Selection cannot use {model!r}: {error}") from error
        self._paused_until = 0.0
        self._width = 0
        self.identity = f"{self._client.base_url} {self._name}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        with self._asking() as client:
            reply = client.embeddings.create(
                model=self._name, input=[text[:_MAX_CHARS] for text in texts], encoding_format="float"
            )
            rows = sorted(reply.data, key=lambda row: row.index or 0)
            vectors = np.array([row.embedding for row in rows], np.float32)
            if (
                vectors.ndim != 2
                or len(vectors) != len(texts)
                or not vectors.size
                or not np.isfinite(vectors).all()
            ):
                raise ValueError("the reply does not hold one vector for each text")
            self._width = self._width or vectors.shape[1]
            if vectors.shape[1] != self._width:
                raise ValueError("its vectors have changed in length; restart to embed the tools again")
            return vectors

    def legibility(self, text: str) -> float:
        return 1.0

    def answer(self, instructions: str, question: str) -> str:
        with self._asking() as client:
            reply = client.chat.completions.create(
                model=self._name,
                messages=[{"role": "system", "content": instructions}, {"role": "user", "content": question}],
            )
            return str(reply.choices[0].message.content or "")

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _asking(self) -> Iterator["OpenAI"]:
        if time.monotonic() < self._paused_until:
            raise EndpointError
        try:
            yield self._client
        except Exception as error:  # The SDK does not check replies, so a bad one can raise anything.
            # A request that was refused for its content says nothing about the next one.
            if getattr(error, "status_code", None) not in (400, 413, 422):
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            log.warning("The model %r failed, so tools are ranked without it: %s", self._name, error)
            raise EndpointError from error
