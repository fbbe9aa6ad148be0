"""For testing a program that uses toolcrib, with no model, SDK or key."""

from __future__ import annotations

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from toolcrib.agent.apis.scripted import ScriptedModel
from toolcrib.api.registry import ToolRegistry, registry_from, runtime_of
from toolcrib.base.checks import expect

if TYPE_CHECKING:
    from toolcrib.review.policy_tests import PolicyReport

__all__ = ["ScriptedModel", "assert_policy"]


def assert_policy(
    registry: ToolRegistry | str | PathLike[str], *files: str | PathLike[str], error_prefix: str | None = None
) -> PolicyReport:
    """As `toolcrib policy test`, for a registry or a config's path. No handler runs, and nothing is stored.

    `files` hold conversations whose calls say what they `expect`. A result in them that starts with
    `error_prefix` counts as an error.

    Raises `AssertionError` for a difference. What it returns lists the entries that are `unexercised`.
    """
    from toolcrib.review.policy_tests import run_tests
    from toolcrib.sources.config import read_config

    __tracebackhide__ = True
    expect(bool(files), "files", "one or more files of conversations", files)
    with (
        nullcontext(registry)
        if isinstance(registry, ToolRegistry)
        else registry_from(ToolRegistry, read_config(registry).without_store())
    ) as opened:
        report = run_tests(runtime_of(opened), map(Path, files), error_prefix)
    if report.differences:
        raise AssertionError(f"\n{report}")
    return report
