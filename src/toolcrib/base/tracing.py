"""Whether anything collects OpenTelemetry spans."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from toolcrib.base.errors import log
from toolcrib.base.scope import leave

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

model_call_id = ContextVar("model_call_id", default="")
"""The id that the model gave to the call that is being made."""


def tracer() -> Tracer | None:
    """The tracer, or None when nothing listens. Whoever listens has imported the API, so we need not."""
    _load_named_provider()
    trace = sys.modules.get("opentelemetry.trace")
    # The public way to ask reads the environment on every call while no provider is set.
    if trace is None or getattr(trace, "_TRACER_PROVIDER", True) is None or not hasattr(trace, "get_tracer"):
        return None
    return trace.get_tracer("toolcrib")  # type: ignore[no-any-return]


@cache
def _load_named_provider() -> None:
    """OpenTelemetry sets up the provider that the environment names only when it is first asked for one."""
    if name := os.environ.get("OTEL_PYTHON_TRACER_PROVIDER"):
        from opentelemetry.trace import get_tracer_provider

        try:
            get_tracer_provider()
        except Exception:  # Calls must not fail for want of spans.
            log.exception("The tracer provider %r cannot be loaded, so calls are not traced.", name)


@contextmanager
def answering(call_id: str) -> Iterator[None]:
    """A call that starts in this block is the one that the model gave this id."""
    token = model_call_id.set(call_id)
    try:
        yield
    finally:
        leave(token)


def captures_content() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "span_only", "span_and_event")
