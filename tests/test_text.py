import pytest

from toolcrib import ToolcribError
from toolcrib.text import read_text

CHINESE = ["订单", "的", "陶喆", "發票", "A股", "（）", "退款在七天内处理。"]
WESTERN = ["café", "São Paulo", "€5", "it’s", "Größe", "informação", "AÇÃO", "25°C", "«été»", "päivää"]


@pytest.mark.parametrize(
    "around",
    ["%s", '[sources.shop]\ndescription = "%s"\n', "all is well\n" * 3000 + "%s\n", "word " * 1000 + "%s"],
    ids=["alone", "config", "log", "long line"],
)
@pytest.mark.parametrize(("codec", "samples"), [("gbk", CHINESE), ("cp1252", WESTERN)])
def test_a_word_or_two_tell_the_encoding(tmp_path, around, codec, samples):
    for sample in samples:
        (tmp_path / "a.txt").write_text(around % sample, codec)
        assert read_text(tmp_path / "a.txt") == around % sample


def test_binary_data_is_not_taken_for_western_text(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(range(1, 32)) * 20 + b"\xff")
    with pytest.raises(ToolcribError, match="known encoding"):
        read_text(tmp_path / "a.bin")
