import pytest

from toolcrib import toolkits

POLICY = """# Shop policy

## Shipping
Parcels leave within two days.

## Refunds
Money is refunded to the original card within seven days.

```sh
# not a heading
```
"""


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "docs"
    (root / "中文").mkdir(parents=True)
    (root / "policy.md").write_text(POLICY)
    (root / "中文/发票.txt").write_text("电子发票会在订单完成后发送到您的邮箱，请注意查收。", "gbk")
    (root / "中文/会员.txt").write_text("会员积分可以在下单时抵扣现金。", "utf-16")
    (root / "faq.html").write_text("<h1>Warranty</h1><script>tracker()</script><p>Repairs are <b>free</b>.")
    return root


@pytest.fixture
def found(use, root):
    call = use(toolkits.search(root))
    return lambda query, **options: call("search", query=query, **options).value["passages"]


def test_the_best_passage_comes_first_with_its_source(found):
    best, second = found("how many days until refunding?")
    assert (best["source"], best["line"], best["heading"]) == ("policy.md", 6, "Shop policy > Refunds")
    assert best["text"] == POLICY[POLICY.index("## Refunds") :].strip()
    assert second["heading"] == "Shop policy > Shipping"
    assert len(found("days", limit=1)) == 1


def test_chinese_is_found_in_any_encoding(found):
    assert found("怎么开发票")[0]["source"] == "中文/发票.txt"
    assert found("积分有什么用")[0]["text"] == "会员积分可以在下单时抵扣现金。"


def test_html_is_searched_as_its_reader_sees_it(found):
    assert found("repair") == [
        {"source": "faq.html", "heading": "Warranty", "text": "# Warranty\n\nRepairs are **free**."}
    ]
    assert found("tracker") == []


def test_changes_to_the_folder_show_at_the_next_search(found, root):
    assert found("parcels")
    (root / "policy.md").write_text("Couriers call first.")
    (root / "faq.html").unlink()
    (root / "new.md").write_text("Couriers wear blue.")
    assert found("parcels") == found("warranty") == []
    assert {passage["source"] for passage in found("courier")} == {"policy.md", "new.md"}


def test_a_long_paragraph_is_cut_at_sentences(found, root):
    (root / "long.txt").write_text(
        "\n\n" + "今天天气很好。" * 900 + "仓库钥匙在前台。" + "今天天气很好。" * 900, "utf-8"
    )
    [best] = found("钥匙")
    assert "仓库钥匙在前台。" in best["text"]
    assert (best["line"], best["text"][-1]) == (3, "。")
    assert len(best["text"]) <= 400


def test_nothing_outside_the_folder_is_indexed(found, root):
    (root.parent / "secret.md").write_text("swordfish")
    (root / "link.md").symlink_to("../secret.md")
    (root / "up").symlink_to("..")
    (root / "hard.md").hardlink_to(root.parent / "secret.md")
    assert found("swordfish") == []


def test_documents_that_cannot_be_read_are_named(use, root):
    (root / "manual.pdf").write_bytes(b"%PDF-1.7")
    (root / "broken.txt").write_bytes(bytes(100))
    assert use(toolkits.search(root))("search", query="manual").value["not_searched"] == [
        "broken.txt: not text in a known encoding",
        "manual.pdf: only text formats can be read",
    ]
