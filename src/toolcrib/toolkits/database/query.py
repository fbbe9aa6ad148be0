"""The first guard: a parser that lets one read-only query through, and says what it refers to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.tokenizer_core import Token, TokenType

from toolcrib.base.errors import ToolError

_OPENINGS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN)
_CHANGES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock)
_ONLY_QUERIES = "Only one read-only query is allowed: SELECT or WITH ... SELECT, or its EXPLAIN."
_OPERATOR = re.compile(r"[-+*/<>=~!@#%^&|`?]+")
_STANDARD_OPERATORS = {"", "*", "/", "%", "^", "<", ">", "=", "<=", ">=", "<>", "!=", "=>"}
"""After the signs that follow are taken off. These have a part in the grammar, and the parser knows them."""
_TYPE_TOKENS = (TokenType.VAR, TokenType.CUBE, TokenType.HSTORE)
_NOT_TYPES = {"zone", "placing", "uescape", "similar", "passing", "version", "value", "to", "groups"}
"""Any other name before a string is its type, as in box '1,1,0,0'."""
_OPTION = (
    r"(costs|verbose|settings|summary|buffers|memory|format|timing|wal|generic_plan)( '?\w+'?)?"
    r"|analy[sz]e '?(false|off|0)'?"
)
_PLAN_OPTIONS = {
    "postgres": re.compile(rf"verbose\b|\( ?({_OPTION})( ?, ?({_OPTION}))* ?\)|", re.I | re.A),
    "sqlite": re.compile(r"query plan\b|", re.I),
}


@dataclass(frozen=True)
class Query:
    text: str
    """What to send: the parser's tokens alone, so nothing can hide in what it took for a comment."""
    backquoted: str
    """The same with `name` for "name", which SQLite would take for text if there is no such column."""
    tables: frozenset[tuple[str, str]]
    """Schema (empty if not given) and name, in the letter case that the database looks for."""
    table_functions: frozenset[str]
    calls: frozenset[str]
    """Every name before a bracket, in lower case."""
    attributes: frozenset[str]
    """Every name after a dot, in lower case. PostgreSQL reads `x.f` as `f(x)` if there is no such column."""
    operators: frozenset[str] = frozenset()
    """PostgreSQL's own, such as `<%`. Each calls a function."""
    explain: str = ""
    """What goes before the query, if only its plan is wanted."""


def read_query(sql: str, dialect_name: Literal["sqlite", "postgres"]) -> Query:
    dialect = Dialect.get_or_raise(dialect_name)
    try:
        explain, sql = _split_explain(sql, dialect, _PLAN_OPTIONS[dialect_name])
        tokens = _tokens(sql, dialect)
        _check_tokens(sql, tokens)
        plain, parsed, operators = sql, tokens, {}
        if dialect_name == "postgres":
            operators = dict(_operators(sql, tokens))
            plain = _simplified(sql, tokens, operators)
            _check_tokens(plain, parsed := _tokens(plain, dialect))
        tree = dialect.parser().parse(parsed, plain)[0]
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        place = f" on line {fault['line']}, near {fault['highlight'][:80]!r}" if fault else ""
        raise ToolError(f"The SQL has a syntax error{place}.", status="invalid") from error
    except (SqlglotError, RecursionError) as error:
        message = "The SQL cannot be read: look for an unclosed quote or comment, or very deep nesting."
        raise ToolError(message, status="invalid") from error
    if not isinstance(tree, exp.Query | exp.Values) or tree.find(*_CHANGES):
        raise ToolError(f"{_ONLY_QUERIES} This one writes or locks.", status="denied")
    tree = normalize_identifiers(tree, dialect=dialect)
    pairs = list(pairwise(parsed))
    return Query(
        text=_without_comments(sql, tokens),
        backquoted=_without_comments(sql, tokens, backquote=True),
        tables=frozenset(_tables(tree, dialect_name == "sqlite")),
        table_functions=frozenset(
            table.this.name.lower()
            if isinstance(table.this, exp.Anonymous)
            else table.this.sql_name().lower()
            for table in tree.find_all(exp.Table)
            if isinstance(table.this, exp.Func)
        ),
        calls=frozenset(a.text.lower() for a, b in pairs if b.token_type is TokenType.L_PAREN),
        attributes=frozenset(b.text.lower() for a, b in pairs if a.token_type is TokenType.DOT),
        operators=frozenset(operators.values()),
        explain=explain,
    )


def _tokens(sql: str, dialect: Dialect) -> list[Token]:
    tokens = dialect.tokenize(sql)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    return tokens


def _split_explain(sql: str, dialect: Dialect, options: re.Pattern[str]) -> tuple[str, str]:
    """EXPLAIN with its options, and the query, which is then checked as any other."""
    tokens = _tokens(sql, dialect)
    if not tokens or sql[tokens[0].start : tokens[0].end + 1].upper() != "EXPLAIN":
        return "", sql
    sql = sql[tokens[0].end + 1 :]  # The parser would take all that follows for one string.
    tokens = _tokens(sql, dialect)
    sql = _without_comments(sql, tokens) if tokens else ""
    given = options.match(sql)
    assert given is not None, "It matches no options too."
    if re.match(r"[\w ,(]*\banaly[sz]e\b", sql := sql[given.end() :], re.I):
        raise ToolError("EXPLAIN ANALYZE would run the statement. Leave out ANALYZE.", status="denied")
    return f"EXPLAIN {given[0]} ", sql


def _operators(sql: str, tokens: list[Token]) -> Iterator[tuple[int, str]]:
    """Those that standard SQL does not have, as PostgreSQL reads them, each with its place."""
    signs = [" "] * len(sql)
    for token in tokens:
        if not _is_quoted(token) and token.token_type not in (TokenType.NUMBER, TokenType.HINT):
            signs[token.start : token.end + 1] = sql[token.start : token.end + 1]
    for run in _OPERATOR.finditer("".join(signs)):
        if "--" in run[0] or "/*" in run[0]:  # A comment to PostgreSQL, and not to the parser.
            raise ToolError("Put a space between an operator and a comment.", status="invalid")
        operator = run[0] if set(run[0]) & set("~!@#%^&|`?") else run[0].rstrip("+-")
        if operator not in _STANDARD_OPERATORS:
            yield run.start(), operator


def _simplified(sql: str, tokens: list[Token], operators: dict[int, str]) -> str:
    """For the parser, which knows only some operators. Each becomes a plus, which may also lead a value."""
    plain = list(sql)
    for start, operator in operators.items():
        plain[start : start + len(operator)] = "+".ljust(len(operator))
    is_ordering = False  # The parser does not know ORDER BY x USING <.
    for token, following in pairwise([*tokens, tokens[0]]):
        is_ordering = _is_sign(token) and is_ordering
        is_ordering |= token.token_type is TokenType.USING and _is_sign(following)
        is_type = token.token_type in _TYPE_TOKENS and following.token_type.name.endswith("STRING")
        if is_ordering or (is_type and token.text.lower() not in _NOT_TYPES):
            plain[token.start : token.end + 1] = " " * (token.end + 1 - token.start)
    return "".join(plain)


def _check_tokens(sql: str, tokens: list[Token]) -> None:
    if not tokens or "\0" in sql:
        raise ToolError("The SQL is empty, or holds a NUL character.", status="invalid")
    if tokens[0].token_type not in _OPENINGS:
        raise ToolError(f"{_ONLY_QUERIES} This starts with {tokens[0].text[:40]!r}.", status="denied")
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            raise ToolError(f"{_ONLY_QUERIES} Send each in a call of its own.", status="denied")
        # The database and the parser would disagree about what these name, or where a string ends.
        if (
            token.token_type is TokenType.TABLE
            or re.match(r'[uU]&"', sql[token.start : token.start + 3])
            # Wording: this is SQL.
            or ("$" in token.text and not _is_quoted(token))
        ):
            raise ToolError('TABLE, U&"..." and an unquoted $ are not accepted.', status="denied")


def _is_sign(token: Token) -> bool:
    # Wording: this is SQL.
    return not _is_quoted(token) and bool(_OPERATOR.fullmatch(token.text))


def _is_quoted(token: Token) -> bool:
    return token.token_type.name.endswith(("STRING", "IDENTIFIER"))


def _without_comments(sql: str, tokens: list[Token], *, backquote: bool = False) -> str:
    parts, end = [], tokens[0].start
    for token in tokens:
        written = sql[max(token.start, end) : token.end + 1]
        if backquote and written.startswith('"'):
            written = "`" + written[1:-1].replace('""', '"').replace("`", "``") + "`"
        # A space keeps what comes before a string from changing how the database reads it.
        parts += [" " * (token.start > end or _is_quoted(token)), written]
        end = token.end + 1
    return "".join(parts)


def _tables(tree: exp.Expr, always_recursive: bool) -> Iterator[tuple[str, str]]:
    for node in tree.find_all(exp.Table, exp.In):
        if isinstance(node, exp.Table):
            schema, name = node.db, "" if isinstance(node.this, exp.Func) else node.name
        elif field := node.args.get("field"):  # SQLite's `x IN table`.
            schema, name = field.text("table"), field.name
        else:
            continue
        if (
            name
            and node.arg_key != "indexed"
            and (schema or name not in _common_tables(node, always_recursive))
        ):
            yield schema, name


def _common_tables(node: exp.Expr, always_recursive: bool) -> Iterator[str]:
    """The names from WITH that `node` can see. Its own and later ones need RECURSIVE, except in SQLite."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            recursive = always_recursive or parent.recursive
            seen = parent.expressions if recursive else parent.expressions[: node.index or 0]
            yield from (table.alias for table in seen)
        elif (clause := parent.args.get("with_")) and clause is not node:
            yield from (table.alias for table in clause.expressions)
        node = parent
