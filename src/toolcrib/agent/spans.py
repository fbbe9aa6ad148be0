"""OpenTelemetry spans for a run and its model turns, by the GenAI conventions. No message is recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from toolcrib.agent.apis.base import Api, Turn
from toolcrib.base.tracing import tracer

if TYPE_CHECKING:
    from opentelemetry.trace import Span


@contextmanager
def span(operation: str, api: Api, parent: Span | None = None) -> Iterator[Span | None]:
    """None when nothing listens. It is not made current, as the block may yield to the caller's own code."""
    if (listener := tracer()) is None:
        yield None
        return
    from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

    opened = listener.start_span(
        f"{operation} {api.model}" if parent else operation,
        context=set_span_in_context(parent) if parent else None,
        kind=SpanKind.CLIENT if parent else SpanKind.INTERNAL,
        attributes={
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": api.provider,
            "gen_ai.request.model": api.model,
        },
    )
    try:
        yield opened
    except Exception as error:
        opened.set_attribute("error.type", type(error.__cause__ or error).__name__)
        opened.set_status(StatusCode.ERROR)
        raise
    finally:
        opened.end()


def within(parent: Span | None) -> AbstractContextManager[Any]:
    """Spans that start in this block are children of `parent`."""
    if parent is None:
        return nullcontext()
    from opentelemetry.trace import use_span

    return use_span(parent, record_exception=False, set_status_on_exception=False)


def note_turn(opened: Span | None, turn: Turn) -> None:
    if opened is not None:
        opened.set_attribute("gen_ai.usage.input_tokens", turn.usage.input_tokens)
        opened.set_attribute("gen_ai.usage.output_tokens", turn.usage.output_tokens)
        if turn.id:
            opened.set_attribute("gen_ai.response.id", turn.id)
        if turn.finish_reason:
            opened.set_attribute("gen_ai.response.finish_reasons", [turn.finish_reason])
