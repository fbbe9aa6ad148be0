"""Fails where the source decides something by the wording of a message. Use its `reason` instead.

A line that compares text for another purpose, or must read another program's, follows `# Wording: why`.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

MESSAGES = {"text", "detail", "message", "outage"}
"""Attributes that hold one."""
NAMES = {"detail", "why"}
SEARCHES = {"startswith", "endswith", "find", "index", "count", "search", "match", "fullmatch"}


def is_message(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr=name):
            return name in MESSAGES
        case ast.Name(id=name):
            return name in NAMES
        case ast.Call(func=ast.Name(id="str"), args=[ast.Name(id=name)]):
            return name in {"error", "refusal", "message", *NAMES}
        case (
            ast.Subscript(value=whole, slice=ast.Slice())
            | ast.Call(func=ast.Attribute(value=whole, attr="lower"))
        ):
            return is_message(whole)
    return False


def decisions(source: str) -> Iterator[int]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.NotEq(), *_]):
                read = [node.left, *node.comparators]
            case ast.Compare(
                ops=[ast.In() | ast.NotIn(), *_], left=ast.Constant() | ast.JoinedStr() | ast.Attribute()
            ):
                read = [node.left, *node.comparators]
            case ast.Call(func=ast.Attribute(value=subject, attr=method)) if method in SEARCHES:
                read = [subject, *node.args]
            case _:
                continue
        if any(map(is_message, read)) and "# Wording:" not in source.splitlines()[node.lineno - 2]:
            yield node.lineno


if __name__ == "__main__":
    files = sorted(Path("src").rglob("*.py"))
    found = [f"{path}:{line}" for path in files for line in decisions(path.read_text(encoding="utf-8"))]
    sys.exit("\n".join([*found, __doc__]) if found else 0)
