"""Embeddings and the choosing model. The local model is real; the endpoint is a loopback stand-in."""

import json

import pytest

from tests.loopback import LoopbackServer, QuietHandler
from tests.selection.support import give_endpoints_no_pause
from tests.support import missing, run_command
from toolcrib import Principal, Selection, ToolcribError

MODEL = "Xenova/all-MiniLM-L6-v2"
TOPICS = [("tianqi", "umbrella"), ("refund", "chargeback"), ("unicorn", "horse")]


def names(tools):
    return [tool.name for tool in tools]


class Endpoint(QuietHandler):
    def do_POST(self):
        request = json.loads(self.read_body())
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        if "input" in request:
            vectors = [
                [1, *(sum(word in text for word in topic) for topic in TOPICS)] for text in request["input"]
            ]
            body = {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)][::-1]}
        else:
            body = {"choices": [{"message": {"role": "assistant", "content": self.server.answer}}]}
        status, body = self.server.fault or (200, body)
        headers = {"Content-Type": "application/json", "retry-after-ms": "1"}
        self.reply(status, headers, json.dumps(body).encode())


@pytest.fixture
def endpoint():
    with LoopbackServer(Endpoint) as server:
        server.requests, server.answer, server.fault = [], "", None
        server.url += "/v1"
        yield server


@pytest.fixture
def embedding(stocked, endpoint):
    return lambda model="openai:small": stocked(selection=Selection(embeddings=model, base_url=endpoint.url))


@pytest.fixture
def choosing(stocked, endpoint):
    registry = stocked(selection=Selection(chooser="openai:small", base_url=endpoint.url))
    registry.add_group("orders", "Everything about purchases.")
    return registry


def embedded(endpoint):
    texts = [text for request in endpoint.requests for text in request["input"]]
    endpoint.requests.clear()
    return texts


@pytest.fixture(scope="module")
def model_folder():
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(MODEL, allow_patterns=["tokenizer.json", "onnx/model.onnx"])
    except OSError:
        missing(f"the model {MODEL}")


@pytest.mark.parametrize("by", ["hub id", "folder"])
def test_a_local_model_finds_a_tool_that_shares_no_word_with_the_task(stocked, model_folder, by):
    task = "reimburse me"
    assert stocked().select(task)[0].name != "refund_order"
    registry = stocked(selection=Selection(embeddings=MODEL if by == "hub id" else model_folder))
    assert registry.select(task)[0].name == "refund_order"
    # This model reads no Chinese, and must not spoil what the words find.
    assert names(registry.select("删除订单")) == names(stocked().select("删除订单"))
    assert len(registry.select("")) == len(registry.select("\ud800 " + "long " * 5000)) == 8


def test_a_folder_without_a_usable_model_is_named(stocked, tmp_path):
    with pytest.raises(ToolcribError, match=r"has no onnx/model\.onnx"):
        stocked(selection=Selection(embeddings=tmp_path)).select("x")
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(ToolcribError, match="Cannot load"):
        stocked(selection=Selection(embeddings=tmp_path)).select("x")
    with pytest.raises(ToolcribError, match="not a folder"):
        stocked(selection=Selection(embeddings=tmp_path / "absent")).select("x")


def test_an_endpoints_vectors_rank_and_it_is_not_sent_openais_key(embedding, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    registry = embedding()
    assert set(names(registry.select("umbrella, chargeback", limit=2))) == {"tianqi", "refund_order"}
    assert (
        registry.tools().on_demand().execute("search_tools", {"query": "umbrella"}).value[0]["name"]
        == "tianqi"
    )
    assert "sk-private" not in json.dumps(endpoint.requests)


def test_a_definition_is_embedded_once_for_each_model(embedding, endpoint):
    embedding().select("umbrella")
    assert len(embedded(endpoint)) == 1 + 8
    restarted = embedding()
    assert restarted.select("umbrella")[0].name == "tianqi"
    assert embedded(endpoint) == ["umbrella"]
    restarted.unregister("tianqi")
    for number in range(3):
        restarted.register({"name": f"new_{number}", "description": "unicorn" * (number == 2)})
    assert restarted.select("horse")[0].name == "new_2"
    assert len(embedded(endpoint)) == 1 + 3
    embedding("openai:large").select("umbrella")
    assert len(embedded(endpoint)) == 1 + 8


def test_a_damaged_cache_only_costs_time(embedding, vector_cache, caplog):
    embedding().select("umbrella")
    [file] = vector_cache.glob("*.db")
    file.write_bytes(b"damaged" * 1000)
    assert embedding().select("umbrella")[0].name == "tianqi"
    assert str(file) in caplog.text


@pytest.mark.parametrize("terminal", [True, False])
def test_the_first_build_shows_progress_on_a_terminal(embedding, capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    registry = embedding()
    registry.register_all([{"name": f"tool_{number}", "description": ""} for number in range(42)])
    registry.select("umbrella")
    printed = capsys.readouterr()
    assert (printed.out, "Embedding 50 tools" in printed.err) == ("", terminal)


@pytest.mark.parametrize("fault", [(500, {}), (200, {"data": []}), (200, "nonsense")])
def test_a_failing_endpoint_leaves_ranking_to_words_and_is_given_a_pause(embedding, endpoint, caplog, fault):
    endpoint.fault = fault
    registry = embedding()
    assert registry.select("delete")[0].name == "delete_file"
    assert "ranked without it" in caplog.text
    endpoint.requests.clear()
    assert registry.select("delete")[0].name == "delete_file"
    assert endpoint.requests == []


def test_embeddings_come_back_with_their_endpoint(embedding, endpoint, monkeypatch):
    give_endpoints_no_pause(monkeypatch)
    registry, endpoint.fault = embedding(), (500, {})
    assert registry.select("umbrella")[0].name != "tianqi"
    endpoint.fault = None
    assert registry.select("umbrella")[0].name == "tianqi"


@pytest.mark.parametrize(
    "answer", ['["files"]', '<think>["orders"]? No.</think>\n```json\n{"groups": ["files", "made up"]}\n```']
)
def test_the_groups_that_a_model_picks_are_ranked(choosing, endpoint, answer):
    choosing.register({"name": "ask_person", "description": ""}, group="orders", resident=True)
    choosing.register({"name": "ungrouped", "description": ""})
    endpoint.answer = answer
    selected = names(choosing.select("delete the order", limit=7))
    assert selected == ["delete_file", "read_file", "create_directory", "ungrouped", "ask_person"]


def test_the_model_is_told_only_of_groups_that_the_caller_can_use(choosing, endpoint):
    choosing.register({"name": "wipe", "description": ""}, group="admin", roles=["root"])
    choosing.add_scene("desk", groups=["orders", "生活", "admin"])
    endpoint.answer = '["admin", "files"]'
    selected = choosing.select("天气", scene="desk", principal=Principal("ann"), limit=1)
    assert names(selected) == ["tianqi"]
    assert json.loads(endpoint.requests[0]["messages"][1]["content"]) == {
        "groups": {"生活": "Tools such as tianqi, jipiao", "orders": "Everything about purchases."},
        "task": "天气",
    }


def test_the_model_is_not_asked_when_every_tool_fits(choosing, endpoint):
    assert len(choosing.select("delete", limit=8)) == 8
    assert endpoint.requests == []


@pytest.mark.parametrize(
    ("answer", "fault"),
    [("No idea.", None), ("[]", None), ('[{"a": 1}]', None), (None, None), ("", (500, {})), ("", (200, {}))],
)
def test_an_unusable_answer_or_a_failing_model_falls_back_to_ranking(
    choosing, stocked, endpoint, answer, fault
):
    endpoint.answer, endpoint.fault = answer, fault
    assert names(choosing.select("refund", limit=4)) == names(stocked().select("refund", limit=4))
    assert endpoint.requests


@pytest.mark.parametrize(("cached", "cause"), [(False, "could not be fetched"), (True, "sent no")])
def test_a_default_model_that_cannot_be_had_is_explained_with_remedies(tmp_path, monkeypatch, cached, cause):
    if cached:  # What a mirror that carries no ONNX files leaves behind.
        model, commit = tmp_path / "hub/models--ibm-granite--granite-embedding-107m-multilingual", "0" * 40
        for name, text in ("refs/main", commit), (f"snapshots/{commit}/tokenizer.json", "{}"):
            (model / name).parent.mkdir(parents=True)
            (model / name).write_text(text)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "toolcrib.toml").write_text("[selection]\nembeddings = true\n")
    done = run_command(tmp_path, "search", "退款")
    assert done.returncode != 0 and "Traceback" not in done.stderr
    assert all(words in done.stderr for words in ("granite", cause, "HF_ENDPOINT", "a folder", "by words"))
