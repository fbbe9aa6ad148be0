"""Whether anything collects OpenTelemetry spans."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


def tracer() -> Tracer | None:
    """The tracer, or None when nothing listens. Whoever listens has imported the API, so we need not."""
    trace = sys.modules.get("opentelemetry.trace")
    # The public way to ask reads the environment on every call while no provider is set.
    if trace is None or getattr(trace, "_TRACER_PROVIDER", True) is None or not hasattr(trace, "get_tracer"):
        return None
    return trace.get_tracer("toolcrib")  # type: ignore[no-any-return]


def captures_content() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "span_only", "span_and_event")
