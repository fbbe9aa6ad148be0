"""How the linter reads English and Chinese: what counts as a word, and which words say something."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

Kind = Literal["reads", "writes", "destroys"]

_HAN = "\u3040-\u30ff\u3400-\u9fff"
_HAN_RUN = re.compile(f"[{_HAN}]+")
_WORD = re.compile(rf"[A-Z]{{2,}}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_HAN}]+")


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(sorted(words.split(), key=len, reverse=True)))


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Enough to make "deletes", "deleting" and "delete" one word, and no more: "settings" is not "set"."""
    word = re.sub("ies$", "y", word) if len(word) > 4 else word
    word = word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] != "s" else word
    word = word[:-3] if len(word) > 6 and word.endswith("ing") else word
    return word.removesuffix("e") if len(word) > 3 else word


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


_GRAMMAR = _stems(
    """a an the this that these it its is are be to of for from in on at by with and or as you your can will
    which when whenever used use using very s"""
)
# Words that any tool's name or description could hold.
_EMPTY = _stems(
    """do does get gets run execute perform process handle manage call invoke return provide help make work
    tool function func fn method api helper util utility handler action operation task thing stuff something
    anything everything data info information input output value result object item param parameter arg
    argument string str description desc text here goes some various many all kind any given specific
    specified useful powerful great general generic simple need needed my main misc etc
    todo tbd fixme xxx na none null test foo bar baz tmp temp lorem ipsum placeholder no v"""
)
_EMPTY_HAN = _any_of(
    """的 了 是 和 与 或 这个 这是 一个 一些 该 此 本 用于 用来 可以 能够 进行 相关
    各种 所有 很多 非常 强大 有用 通用 获取 得到 执行 运行 处理 调用 返回 提供 帮助 工具 函数 方法
    接口 功能 操作 任务 东西 事情 数据 信息 输入 输出 结果 内容 参数 值 字符串 描述 说明 测试 暂无
    待定 待补充 待完善 无 做"""
)

_VERBS: dict[Kind, tuple[frozenset[str], re.Pattern[str]]] = {
    "reads": (
        _stems(
            """get list read search find query fetch retrieve show view check look lookup count describe
            preview estimate calculate validate verify analyze is has can"""
        ),
        _any_of("查询 查看 查找 获取 搜索 检索 读取 列出 检查 统计 预览 计算 分析 验证 监控 评估"),
    ),
    "writes": (
        _stems("create add update edit modify write set send post insert upload save submit rename move"),
        _any_of("创建 新建 新增 添加 更新 修改 编辑 写入 设置 发送 上传 保存 提交 发布 下单"),
    ),
    "destroys": (
        _stems(
            """delete remove drop destroy erase wipe purge truncate kill terminate revoke overwrite uninstall
            cancel refund transfer pay withdraw charge shutdown reboot ban rm"""
        ),
        _any_of(
            "删除 移除 清空 清除 销毁 抹除 注销 撤销 取消 终止 覆盖 卸载 封禁 关机 "
            "退款 转账 支付 付款 扣款 提现"
        ),
    ),
}
_SAME = {stem(word): "get" for word in ("fetch", "retrieve", "query", "lookup", "show", "obtain")}
_SAME |= {"find": "search", "remov": "delet", "modify": "updat", "edit": "updat", "add": "creat"}
_SAME_HAN = {"查询": "获取", "查看": "获取", "查找": "搜索", "检索": "搜索", "移除": "删除", "修改": "更新"}


def words(text: str) -> list[str]:
    """The stems of the words in spaced scripts, with identifiers taken apart."""
    return [stem(word.casefold()) for word in _WORD.findall(unicodedata.normalize("NFKC", text))]


def length(text: str) -> float:
    """In words. A Chinese word has about two characters."""
    spaced = len(re.findall(r"[^\W_]+", _HAN_RUN.sub(" ", text)))
    return spaced + sum(map(len, _HAN_RUN.findall(text))) / 2


def substance(text: str) -> set[str]:
    """The words and Chinese characters that say something. Repeating them adds nothing."""
    said = {word for word in words(text) if word not in _GRAMMAR and word not in _EMPTY}
    return said | set(_EMPTY_HAN.sub("", "".join(_HAN_RUN.findall(text))))


def gist(text: str) -> frozenset[str]:
    """What two texts share if they say the same: no order or grammar, and one word for each synonym."""
    found = {_SAME.get(word, word) for word in words(text) if word not in _GRAMMAR}
    for run in _HAN_RUN.findall(text):
        for word, same in _SAME_HAN.items():
            run = run.replace(word, same)
        run = run.replace("的", "")
        found.update(map(str.__add__, run, run[1:]) if len(run) > 1 else run)
    return frozenset(found - {"info", "information"}) | frozenset(re.findall(r"\d+", text))


def verb_of(phrase: str, *, leading: bool = False) -> tuple[Kind, str] | None:
    """The first verb in a name or phrase that tells what it does. `leading`: only if it comes first."""
    spelt = _WORD.findall(phrase)
    starts_in_han = bool(_HAN_RUN.match(phrase.lstrip()))
    for word in spelt[: 0 if starts_in_han else 1] if leading else spelt:
        for kind, (verbs, _) in _VERBS.items():
            if stem(word.casefold()) in verbs:
                return kind, word.casefold()
    found = [(m.start(), kind, m[0]) for kind, (_, han) in _VERBS.items() if (m := han.search(phrase))]
    return min(found)[1:] if found and (starts_in_han or not leading) else None


def tokens(text: str) -> int:
    """A rough count of a model's tokens: one for four ASCII characters, and two for three Chinese ones."""
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + (len(text) - plain) * 2 // 3


def sentences(text: str) -> list[str]:
    return [part for part in map(str.strip, re.split(r"(?<=[.!?])\s+|[。！？\n]", text)) if part]
