import json
from functools import partial

import pytest

from tests.in_process import run_in
from tests.support import free_port

MODULE = '''
from toolcrib import tool

@tool
def get_weather(city: str):
    """Tell the weather in a city."""

@tool
def refund_order(order_id: str):
    """Refund an order."""

@tool(roles=["admin"])
def force_refund(order_id: str):
    """Refund any order."""
'''
QUERIES = [
    {"query": "我要退款", "relevant": ["refund_order"]},
    {"query": "weather in a city, and my order", "relevant": ["get_weather", "refund_order"]},
    {"query": "weather", "relevant": "get_wether"},
]


@pytest.fixture
def toolcrib(tmp_path):
    (tmp_path / "shop.py").write_text(MODULE)
    (tmp_path / "toolcrib.toml").write_text('[sources.shop]\nmodule = "shop"\n')
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, QUERIES)))
    return partial(run_in, tmp_path)


def test_search_ranks_the_tools_that_the_local_user_may_call(toolcrib):
    found = json.loads(toolcrib("search", "我要退款", "--json").stdout)
    assert [tool["name"] for tool in found] == ["refund_order", "get_weather"]


def test_search_says_when_the_configured_model_failed(toolcrib, tmp_path):
    with (tmp_path / "toolcrib.toml").open("a") as config:
        config.write(f'[selection]\nembeddings = "openai:x"\nbase_url = "http://127.0.0.1:{free_port()}"\n')
    done = toolcrib("search", "refund", "it", "--limit", "1")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["NAME", "refund_order"]
    assert "ranked without it" in done.stderr


def test_eval_scores_and_shows_misses_and_wrong_labels(toolcrib):
    done = toolcrib("eval", "queries.jsonl", "--limit", "1")
    assert done.returncode == 0
    assert "  missing: refund_order\n  ranked first: get_weather\n" in done.stdout
    assert done.stdout.endswith("3 queries: recall@1 50.0%, complete 33.3%, MRR 0.67\n")
    assert "Did you mean 'get_weather'?" in done.stderr


def test_eval_fails_below_the_recall_asked_for(toolcrib, tmp_path):
    (tmp_path / "queries.jsonl").write_text(json.dumps(QUERIES, indent=2))
    done = toolcrib("eval", "queries.jsonl", "--min-recall", "0.9", "--json")
    assert done.returncode == 1
    assert [miss["missing"] for miss in json.loads(done.stdout)["misses"]] == [["get_wether"]]


def test_eval_names_the_entry_that_it_cannot_read(toolcrib, tmp_path):
    (tmp_path / "queries.jsonl").write_text(json.dumps(QUERIES[0]) + '\n{"query": "x", "relevant": []}')
    done = toolcrib("eval", "queries.jsonl")
    assert done.returncode == 2
    assert "entry 2" in done.stderr


def test_learn_teaches_eval_stores_nothing_and_forget_clears(toolcrib, tmp_path):
    def first():
        return json.loads(toolcrib("search", "money", "--json").stdout)[0]["name"]

    config = tmp_path / "toolcrib.toml"
    config.write_text(config.read_text() + "[selection]\nlearn = true\n")
    rows = [{"query": f"money {word}", "relevant": ["refund_order"]} for word in ("now", "soon", "today")]
    rows.append({"query": "zebra", "relevant": ["refund_order"]})  # Only learning itself would find it.
    (tmp_path / "past.json").write_text(json.dumps(rows))
    scored = json.loads(toolcrib("eval", "past.json", "--learn", "--limit", "1", "--json").stdout)
    assert (scored["without_learning"]["recall"], scored["recall"]) == (0, 0.75)
    assert first() == "get_weather"
    assert toolcrib("learn", "past.json").stdout == "Learnt 4 queries.\n"
    assert first() == "refund_order"
    assert toolcrib("learn", "--forget").returncode == 0
    assert first() == "get_weather"
