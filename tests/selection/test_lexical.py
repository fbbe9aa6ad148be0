import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib.selection.lexical import TextIndex
from toolcrib.selection.scoring import best_first

WORDS = ["order", "refund", "weather", "the", "退款", "天气预报", "getUserID", ""]
texts = st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)


def index_of(entries):
    index = TextIndex()
    for key, text in entries.items():
        index.put(key, [(text, 1)])
    return index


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
def test_text_is_found_however_its_words_are_written(text, query):
    index = index_of({"wanted": text, "other": "the weather in a city 天气"})
    assert [key for key, _ in index.search(query, 5)] == ["wanted"]


def test_heavier_text_ranks_higher():
    index = TextIndex()
    index.put("body", [("order", 3), ("refund", 1)])
    index.put("title", [("refund", 3), ("order", 1)])
    assert [key for key, _ in index.search("refund", 5)] == ["title", "body"]


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | texts), max_size=25), texts)
def test_an_index_changed_step_by_step_scores_like_a_fresh_one(changes, query):
    index, entries = TextIndex(), {}
    for key, text in changes:
        if text is None:
            index.remove(key)
            entries.pop(key, None)
        else:
            index.put(key, [(text, 1)])
            entries[key] = text
        assert dict(index.search(query, 10)) == pytest.approx(dict(index_of(entries).search(query, 10)))


@pytest.mark.parametrize("size", [0, 1, 64, 65, 1024, 5000])
@pytest.mark.parametrize("distinct", [1, 3, 10_000])
def test_walking_best_first_equals_a_stable_sort(size, distinct):
    scores = np.random.default_rng(0).integers(distinct, size=size).astype(np.float32)
    assert list(best_first(scores)) == np.argsort(-scores, kind="stable").tolist()
