"""An agent that does arithmetic in steps, feeding each result into the next call."""

from pathlib import Path

from toolcrib import toolkits
from toolcrib.api.registry import ToolRegistry
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Phrase
from toolcrib.demos.demo import Demo, Language, Step

QUESTION = Phrase("What is (3 + 5) * 2?", "(3 + 5) * 2 等于多少？")


def set_up(registry: ToolRegistry, folder: Path, language: Language) -> Principal:
    registry.register_all(toolkits.calculator())
    return Principal("ann")


DEMO = Demo(
    title=Phrase("A calculator that works in steps", "分步计算的计算器"),
    system=Phrase(
        "Work out sums with the tools, one operation at a time, brackets first. Never calculate yourself.",
        "请用工具计算，每次只做一步运算，先算括号。不要自己心算。",
    ),
    set_up=set_up,
    try_saying=QUESTION,
    script=[
        Step(Phrase("The brackets come first", "先算括号"), "add", '{"a": 3, "b": 5}', user=QUESTION),
        Step(
            Phrase("That result goes into the next step", "把结果用于下一步"),
            "multiply",
            lambda earlier, _: {"a": int(earlier[-1]), "b": 2},
        ),
        Step(
            Phrase("Decimals are exact", "小数计算是精确的"),
            "add",
            '{"a": 0.1, "b": 0.2}',
            user=Phrase("And 0.1 + 0.2?", "那 0.1 + 0.2 呢？"),
        ),
        Step(
            Phrase("A mistake is explained to the model", "错误会向模型解释清楚"),
            "divide",
            '{"a": 1, "b": 0}',
            user=Phrase("And 1 / 0?", "那 1 / 0 呢？"),
        ),
    ],
)
