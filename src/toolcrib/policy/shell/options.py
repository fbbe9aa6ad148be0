"""Parts a program's options from its operands, as getopt does."""

from toolcrib.policy.shell.words import COMPUTED, GAP, Word, need

UNKNOWN = "the shell line gives an unusual option to a program that runs others. Run the command directly"


def split_options(args: list[Word], known: str) -> tuple[list[tuple[str, Word]], list[Word]]:
    """`known` lists the options, with `=` after each that takes a value."""
    names, options, rest = known.split(), [], args[::-1]
    while rest and (rest[-1].shape.startswith(("-", GAP)) or rest[-1].is_open):
        word = rest.pop()
        need(word.is_known, COMPUTED)
        if (text := word.shape) == "--":
            break
        while text:
            name, equals, value = text.partition("=") if text[:2] == "--" else (text[:2], "", text[2:])
            given, text = Word(value, value), ""
            if f"{name}=" not in names:
                need(name in names and not equals and not value.startswith("-") and len(value) < 20, UNKNOWN)
                text = value and f"-{value}"
            elif not (value or equals):
                need(rest and not rest[-1].is_open, COMPUTED)
                given = rest.pop()
            options.append((name, given))
    return options, rest[::-1]
