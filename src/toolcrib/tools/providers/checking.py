"""What a provider would refuse or see differently, found offline."""

from collections.abc import Sequence

from toolcrib.base.errors import ToolcribError
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import walk
from toolcrib.tools.providers.adapting import TARGETS, Shown, adapt, too_many
from toolcrib.tools.providers.problems import Problem, compact
from toolcrib.tools.providers.references import gather

# llama.cpp builds one grammar from all the tools, and unrolls each counted repetition in it.
_GRAMMAR_REPEATS = 2_000
_GRAMMAR_BYTES = 100_000


def check(tools: Sequence[ToolVersion], provider: str) -> list[Problem]:
    """The problems of exporting `tools` together, loose and strict. One of the whole set has the tool `*`."""
    if provider not in TARGETS:
        raise ToolcribError(f"There is no provider {provider!r}. Choose from {', '.join(TARGETS)}.")
    target = TARGETS[provider]
    loose = adapt(tools, target)
    problems = []
    if crowded := too_many(len(tools), target):
        problems.append(Problem("*", "#", "tools", "error", crowded))
    if provider == "llama.cpp":
        problems += _check_grammar(loose)
    for shown in loose + (adapt(tools, target, try_strict=True) if target.strict else []):
        problems += shown.notes.problems
    return list(dict.fromkeys(problems))


def _check_grammar(tools: list[Shown]) -> list[Problem]:
    for shown in tools:
        for place, node in walk(gather(shown.tool.spec.definition.parameters)):
            for keyword in ("minLength", "maxLength", "minItems", "maxItems"):
                if node.get(keyword, 0) >= _GRAMMAR_REPEATS:
                    message = (
                        f"From {_GRAMMAR_REPEATS:,} up, llama.cpp's grammar fails. Check it in the handler."
                    )
                    shown.notes.add("error", place, keyword, message)
            if "pattern" in node and not (node["pattern"].startswith("^") and node["pattern"].endswith("$")):
                message = "llama.cpp's grammar fails unless a pattern starts with ^ and ends with $."
                shown.notes.add("error", place, "pattern", message)
    size = sum(len(compact(shown.parameters).encode(errors="replace")) for shown in tools)
    if size < _GRAMMAR_BYTES:
        return []
    message = (
        f"The schemas have {size:,} bytes, and llama.cpp's grammar fails near 100,000. Offer fewer tools."
    )
    return [Problem("*", "#", "tools", "error", message)]
