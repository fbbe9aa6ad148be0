"""What the tests of selection share, with the few things that cannot be reached from outside."""

from statistics import fmean

from toolcrib import Selection
from toolcrib.api.registry import runtime_of
from toolcrib.selection import endpoint
from toolcrib.selection.selector import Selector
from toolcrib.tools.definitions.tool import version_of


def recall(select, queries):
    def share(query):
        selected = {tool.name for tool in select(query["query"])}
        return fmean(name in selected for name in set(query["relevant"]))

    return fmean(map(share, queries))


def synced(registry):
    """Do now what the registry does four times a second."""
    runtime_of(registry).ranking.learning.sync()
    return registry


def give_endpoints_no_pause(monkeypatch):
    monkeypatch.setattr(endpoint, "_PAUSE_SECONDS", 0)


def count_checked_and_ranked(tools, task, **narrowing):
    """How many tools a ranking asks whether the caller may use, and how many it gives."""
    selector, asked = Selector(Selection()), []
    for tool in tools:
        selector.put(version_of(tool))
    ranked = selector.rank(
        task, limit=15, allowed=lambda each: not asked.append(each), groups={}, **narrowing
    )
    return len(asked), len(ranked)
