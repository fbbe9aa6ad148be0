"""Scores selection on labelled queries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import fmean

from toolcrib.base.errors import ToolcribError
from toolcrib.selection.learnt import Learnt
from toolcrib.selection.lessons import lessons_by_tool
from toolcrib.store.lessons import merged
from toolcrib.tools.definitions.files import read_rows
from toolcrib.tools.definitions.tool import Tool, ToolVersion

FOLDS = 5


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    relevant: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Miss:
    query: str
    missing: list[str]
    selected: list[str]


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Shares run from 0 to 1, and every query counts the same."""

    queries: int
    recall: float
    """The share of a query's relevant tools that were selected."""
    complete: float
    """The share of queries that got all of their relevant tools."""
    mrr: float
    """The mean of 1 divided by the place of the first relevant tool."""
    misses: list[Miss]


def read_queries(path: str | Path) -> list[Query]:
    """Rows of `{"query": text, "relevant": [tool names]}`, from JSON Lines, JSON or YAML."""
    queries = []
    for number, row in enumerate(read_rows(path), 1):
        text, names = (row.get("query"), row.get("relevant")) if isinstance(row, dict) else (None, None)
        names = [names] if isinstance(names, str) else names
        if not (isinstance(text, str) and names and isinstance(names, list) and {*map(type, names)} == {str}):
            raise ToolcribError(
                f'{path}, entry {number}: write {{"query": text, "relevant": [tool names]}}, not {row!r:.80}.'
            )
        queries.append(Query(text, tuple(dict.fromkeys(names))))
    return queries


def evaluate(select: Callable[[str], Sequence[Tool | ToolVersion]], queries: Sequence[Query]) -> Evaluation:
    recalls, reciprocals, misses = [], [], []
    for query in queries:
        selected = [tool.name for tool in select(query.text)]
        missing = [name for name in query.relevant if name not in selected]
        recalls.append(1 - len(missing) / len(query.relevant))
        reciprocals.append(next((1 / n for n, name in enumerate(selected, 1) if name in query.relevant), 0))
        if missing:
            misses.append(Miss(query.text, missing, selected))
    return Evaluation(
        len(queries), fmean(recalls), 1 - len(misses) / len(queries), fmean(reciprocals), misses
    )


def folds_of_queries(queries: Sequence[Query]) -> Iterator[tuple[list[Query], list[Query]]]:
    """For each fifth of the queries: the others, and that fifth. Repeats of a text share a fifth."""
    folds = {text: place % FOLDS for place, text in enumerate(dict.fromkeys(each.text for each in queries))}
    for fold in range(FOLDS):
        yield (
            [each for each in queries if folds[each.text] != fold],
            [each for each in queries if folds[each.text] == fold],
        )


def cross_validate(
    rank: Callable[[str, Learnt], Sequence[ToolVersion]],
    queries: Sequence[Query],
    callers: Sequence[str] = ("",),
) -> Evaluation:
    """Each fifth is ranked as if the others had been taught, or used by `callers` in turn. Stores nothing."""
    known: dict[str, Learnt] = {}
    for taught, tested in folds_of_queries(queries):
        learnt = Learnt()
        tasks = ((caller, each.text, each.relevant) for caller, each in zip(cycle(callers), taught))
        for tool, lessons in lessons_by_tool(tasks).items():
            learnt.put(tool, merged((), lessons))
        known |= {each.text: learnt for each in tested}
    return evaluate(lambda task: rank(task, known[task]), queries)
