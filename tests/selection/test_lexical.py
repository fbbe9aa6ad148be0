import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib import ToolRegistry

WORDS = ["zebra", "quartz", "violin", "鹦鹉", "getKoalaID"]


def add(registry, name, description):
    registry.register({"name": name, "description": description})


def ranked(registry, task, limit=15):
    return [tool.name for tool in registry.select(task, limit=limit)]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("getHTTPStatus", "http status"),
        ("list_URLs", "url"),
        ("GitHub", "github"),
        ("Booking flights", "book a flight"),
        ("查询订单的物流状态", "物流到哪了"),
        ("导出PDF文件", "ｐｄｆ"),
        ("Größe ändern", "GRÖSSE"),
    ],
)
def test_text_is_found_however_its_words_are_written(registry, text, query):
    add(registry, "other", "the weather in a city 天气")
    add(registry, "wanted", text)
    assert ranked(registry, query) == ["wanted", "other"]


def test_a_name_counts_most_and_then_the_first_sentence(registry):
    add(registry, "quartz", "Violin. Zebra.")
    add(registry, "violin", "Zebra. Quartz.")
    add(registry, "zebra", "Quartz. Violin.")
    assert ranked(registry, "zebra") == ["zebra", "violin", "quartz"]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.lists(st.sampled_from(WORDS), max_size=4)), max_size=20),
    st.sampled_from(WORDS),
)
def test_a_catalog_changed_step_by_step_ranks_like_a_fresh_one(changes, word):
    entries = {}
    with ToolRegistry() as changed, ToolRegistry() as fresh:
        for key, words in changes:
            if entries.pop(name := f"tool_{key}", None):
                changed.unregister(name)
            if words:  # Each has a length of its own, so that no two tie.
                entries[name] = " ".join(words + ["filler"] * 23 * key)
                add(changed, name, entries[name])
            changed.select(word)
        for name, text in entries.items():
            add(fresh, name, text)
        matching = sum(word in text for text in entries.values())
        assert ranked(changed, word)[:matching] == ranked(fresh, word)[:matching]


@pytest.mark.parametrize(("size", "distinct"), [(64, 3), (65, 1), (65, 40), (1100, 3), (1100, 40)])
def test_a_long_ranking_is_best_first_with_ties_in_the_order_of_registration(registry, size, distinct):
    lengths = dict(enumerate(random.Random(0).choices(range(distinct), k=size)))
    for number, length in lengths.items():
        add(registry, f"tool_{number}", "zebra" + " filler" * length)
    assert ranked(registry, "zebra", size) == [f"tool_{n}" for n in sorted(lengths, key=lengths.get)]
