"""Checked by mypy in `make lint`: a guard keeps its function's signature."""

from typing import assert_type

from toolcrib import ToolRegistry, require_approval

registry = ToolRegistry()


@registry.guarded(risk="high")
def refund(amount: int) -> str:
    return str(amount)


@require_approval("high")
async def remove(path: str) -> bool:
    return bool(path)


async def calls() -> None:
    assert_type(refund(1), str)
    assert_type(await remove("a"), bool)
    refund("1")  # type: ignore[arg-type]
