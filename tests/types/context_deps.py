"""Checked by mypy in `make lint`. An ignore that is not needed is an error, so each marks a rejection."""

from sqlite3 import Connection
from typing import assert_type

from toolcrib import Context, ToolRegistry


def typed(context: Context[Connection]) -> int:
    assert_type(context.deps, Connection)
    context.deps.comit()  # type: ignore[attr-defined]
    return context.deps  # type: ignore[return-value]


def bare(context: Context) -> str:
    return context.call_id


async def twins(registry: ToolRegistry) -> None:
    assert_type((await registry.approvals.aget("id")).run_id, str | None)
    await registry.aselect("task", limit="ten")  # type: ignore[arg-type]
