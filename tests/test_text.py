"""Text in each encoding, as a tool reads it from a file or from the web."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.loopback import LoopbackServer, QuietHandler
from toolcrib import Policy, ToolcribError, ToolRegistry, toolkits

CHINESE = ["订单", "的", "杭州", "张伟", "發票", "A股", "（）", "退款在七天内处理。"]
WESTERN = ["café", "€5", "déjà vu", "«été»,  voilà", "Größe, Maß und Gewicht", "Zürich", "Größe", "Don’t"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("texts")


@pytest.fixture(scope="module")
def files(folder):
    with ToolRegistry(policy=Policy(threshold="never")) as registry:
        registry.register_all(toolkits.files(folder))
        yield registry


@pytest.mark.parametrize(
    "around",
    ["%s", '[sources.shop]\ndescription = "%s"\n', "all is well\n" * 3000 + "%s\n", "word " * 1000 + "%s"],
    ids=["alone", "config", "log", "long line"],
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1252"])
def test_a_word_or_two_tell_the_encoding(files, folder, around, codec):
    for sample in WESTERN if codec == "cp1252" else CHINESE:
        (folder / "a.txt").write_text(around % sample, codec)
        edit = {"path": "a.txt", "old_text": sample, "new_text": sample * 2}
        assert files.execute("edit_file", edit).status == "ok"
        assert (folder / "a.txt").read_text(codec) == around % (sample * 2)


@settings(max_examples=40)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("25°C")
@example("hello world\n")
@example("\x1b[31mhello world, this is red\x1b[0m\n")
@example("\x1b[31mé\x1b[0m")
@example("# coding: gb18030\n订单")
def test_utf_8_is_never_misread(files, folder, text):
    (folder / "a.txt").write_bytes(f"{text} end".encode())
    edit = {"path": "a.txt", "old_text": f"{text} end", "new_text": f"{text} 完"}
    assert files.execute("edit_file", edit).status == "ok"
    assert (folder / "a.txt").read_bytes() == f"{text} 完".encode()


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030"])
def test_a_config_is_read_in_any_known_encoding(tmp_path, codec):
    config = '[[policy.require]]\ntool = "refund"\nthat = false\nmessage = "订单已关闭"\n'
    (tmp_path / "a.toml").write_text(config, codec, newline="\r\n")
    with ToolRegistry.from_config(tmp_path / "a.toml") as registry:
        registry.register(lambda: None, name="refund")
        assert "订单已关闭" in registry.execute("refund").text


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\r", bytes(range(1, 256)), "a = 1".encode("utf-16-le")],
    ids=["image", "every byte", "UTF-16 without its mark"],
)
def test_what_is_not_text_in_a_known_encoding_is_refused(tmp_path, data):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(ToolcribError, match="Save it as UTF-8"):
        ToolRegistry.from_config(tmp_path / "a.bin")


@pytest.mark.parametrize(
    ("text", "charset", "declared"),
    [
        ("Привет", "koi8-r", "KOI8-R"),
        ("Ã©", "cp1252", "iso-8859-1"),
        ("陶喆", "gbk", "gb2312"),
        ("订单", "utf-8", "hex"),
    ],
)
def test_a_declared_charset_is_used(registry, text, charset, declared):
    class Page(QuietHandler):
        def do_GET(self):
            self.reply(200, {"Content-Type": f"text/plain; charset={declared}"}, text.encode(charset))

    with LoopbackServer(Page) as site:
        registry.register_all(toolkits.http(site.host))
        assert registry.execute("fetch", {"url": site.url}).text == text
