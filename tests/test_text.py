import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from toolcrib import ToolcribError
from toolcrib.base.text import decode, encoding_of, file_text, read_text

CHINESE = ["订单", "的", "杭州", "张伟", "發票", "A股", "（）", "退款在七天内处理。"]
WESTERN = ["café", "€5", "déjà vu", "«été»,  voilà", "Größe, Maß und Gewicht", "Zürich", "Größe", "Don’t"]


@pytest.mark.parametrize(
    "around",
    ["%s", '[sources.shop]\ndescription = "%s"\n', "all is well\n" * 3000 + "%s\n", "word " * 1000 + "%s"],
    ids=["alone", "config", "log", "long line"],
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1252"])
def test_a_word_or_two_tell_the_encoding(tmp_path, around, codec):
    for sample in WESTERN if codec == "cp1252" else CHINESE:
        (tmp_path / "a.txt").write_text(around % sample, codec)
        assert read_text(tmp_path / "a.txt") == around % sample


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("25°C")
@example("hello world\n")
@example("\x1b[31mhello world, this is red\x1b[0m\n")
@example("\x1b[31mé\x1b[0m")
@example("# coding: gb18030\n订单")
def test_utf_8_is_never_misread(text):
    assert file_text(text.encode(), "the text") == text
    assert encoding_of(text.encode()) == "utf-8"  # What an edit then writes.


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\r", bytes(range(1, 256)), "a = 1".encode("utf-16-le")],
    ids=["image", "every byte", "UTF-16 without its mark"],
)
def test_what_is_not_text_in_a_known_encoding_is_refused(tmp_path, data):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(ToolcribError, match="Save it as UTF-8"):
        read_text(tmp_path / "a.bin")


@pytest.mark.parametrize(
    ("text", "charset", "declared"),
    [
        ("Привет", "koi8-r", "KOI8-R"),
        ("Ã©", "cp1252", "iso-8859-1"),
        ("陶喆", "gbk", "gb2312"),
        ("订单", "utf-8", "hex"),
    ],
)
def test_a_declared_charset_is_used(text, charset, declared):
    assert decode(text.encode(charset), declared) == text
